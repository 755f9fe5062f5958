"""Rows of typed values, as JSON and Parquet hold them. Objects within objects become columns."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress, islice
from typing import Any

from corpusscore.io.chunk import UNNUMBERED, Chunk
from corpusscore.io.columns import find_sides
from corpusscore.io.files import InputFile
from corpusscore.io.headers import TRANSLATION, bare_name, declares_language, language_of
from corpusscore.io.languages import distance
from corpusscore.io.options import MAX_COLUMNS, InputOptions
from corpusscore.io.reader import as_cell
from corpusscore.io.records.shapes import CHAT, PROBLEM, SYSTEM, exchange_in, holds_turns, within_turns
from corpusscore.io.table import Table
from corpusscore.reasons import Fault
from corpusscore.run_files import SOURCE_LANG, TARGET_LANG
from corpusscore.text.display import SURROGATE

# Objects become columns down to here: translation.en, meta.origin.url.
_FLATTENED_DEPTH = 3

Batch = Mapping[str, list[Any]]  # consecutive rows, by column


class ObjectBatch(Mapping[str, list[Any]]):
    """Objects as columns, in the usual order of their keys, which may give the direction."""

    def __init__(self, objects: Iterable[dict[str, Any]]) -> None:
        self.rows = [_flattened(row, _FLATTENED_DEPTH) for row in objects]

    def __getitem__(self, name: str) -> list[Any]:
        return [row.get(name) for row in self.rows]

    def __iter__(self) -> Iterator[str]:
        orders = Counter(map(tuple, self.rows)).most_common()
        return islice(dict.fromkeys(key for order, _ in orders for key in order), MAX_COLUMNS)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def find_typed_table(
    batches: Callable[[], Iterable[Batch]], options: InputOptions, file: InputFile, *, keys_vary: bool = True
) -> Table:
    """The sides that the first rows show, and the keys of all. If `keys_vary`, that takes a pass."""
    rest = iter(batches())
    first = next(rest, {})
    filled: dict[str, bool] = {}
    for batch in chain([first], rest if keys_vary else ()):
        filled |= {key: any(batch[key]) for key in batch if not filled.get(key) and len(filled) < MAX_COLUMNS}
    # `"translation": null` in one row is no column beside translation.en.
    parents = {key.rpartition(".")[0] for key in filled}
    keys = [key for key, is_filled in filled.items() if is_filled or key not in parents][:MAX_COLUMNS]
    size = len(first[next(iter(first))]) if first else 0
    samples = [first.get(key) or [None] * size for key in keys]
    if translations := _varying_keys(keys, batches, options):
        source, target = map(keys.index, translations["keys"][:2])
        return Table(tuple(keys), source, target, translations=translations)
    sides = find_sides(list(map(_printed, keys)), samples, options, file)
    if sides.records == CHAT and holds_turns(turns := samples[sides.source]):
        stated = dict.fromkeys(key for each in turns for key in within_turns(each))
        keys += [f"{keys[sides.source]}.{key}" for key in stated if declares_language(key) is not None]
    return Table(tuple(keys), *sides)


def typed_chunk(batch: Batch, size: int, table: Table) -> Chunk:
    """The pairs and the other columns in a batch of `size` rows."""
    source, target = table.names[table.source], table.names[table.target]

    def column(name: str) -> list[Any]:
        if table.records == CHAT and name.startswith(f"{source}.") and declares_language(name) is not None:
            return [within_turns(turns).get(name[len(source) + 1 :]) for turns in column(source)]
        return batch.get(name) or [None] * size

    labels: dict[str, Sequence[Any]] = {}
    if table.translations:
        keys = table.translations["keys"]
        tags = list(map(language_of, keys))
        # A row's sides are its first two filled keys. Each comes with its language.
        rows = zip(*map(column, keys), strict=True)
        filled = ([*compress(zip(tags, row, strict=True), row), (None, ""), (None, "")] for row in rows)
        sides = zip(*((*row[0], *row[1]) for row in filled), strict=True)
        labels[SOURCE_LANG], sources, labels[TARGET_LANG], targets = map(list, sides)
    elif table.records == CHAT:
        exchanges = map(exchange_in, *map(column, dict.fromkeys((source, target))))
        labels[SYSTEM], sources, targets, labels[PROBLEM] = map(list, zip(*exchanges, strict=True))
    else:
        sources, targets = column(source), column(target)
    faults: dict[int, Fault] = {}
    sources, targets = ([cell or "" for cell in as_cells(side, faults)] for side in (sources, targets))
    meta = {name: as_cells(column(table.names[at]), {}) for name, at in table.meta.items()}
    cells = {name: as_cells(each, {}) for name, each in labels.items()}
    return Chunk(UNNUMBERED, sources, targets, faults, meta, cells)


def as_cells(values: Sequence[Any], faults: dict[int, Fault]) -> list[str | None]:
    """A column as valid text. The faults that it would have as a side go into `faults`."""
    cells = list(values)
    if not set(map(type, values)) <= {str, type(None)}:
        cells = list(map(as_cell, values))
        for at, value in enumerate(values):
            if isinstance(value, list | dict | bool):
                faults[at] = Fault.MALFORMED
            elif isinstance(value, bytes) and cells[at].encode() != value:
                faults[at] = Fault.UNDECODABLE
    try:
        "".join(filter(None, cells)).encode()
    except UnicodeError:  # JSON can hold half a character
        for at in [at for at, cell in enumerate(cells) if cell and SURROGATE.search(cell)]:
            cells[at], faults[at] = _printed(cells[at]), Fault.UNDECODABLE
    return cells


def _varying_keys(
    names: Sequence[str], batches: Callable[[], Iterable[Batch]], options: InputOptions
) -> dict[str, list] | None:
    """The languages under `translation` and their directions, if each row has two of more than two."""
    keys = [name for name in names if name.startswith(TRANSLATION) and language_of(name)]
    chosen = (options.source_lang and options.target_lang) or options.source_column or options.target_column
    if len(keys) < 3 or chosen:
        return None

    def is_wanted(key: str, tag: str | None) -> bool:
        return bool(tag and distance(tag, bare_name(key)) is not None)

    # The earlier key is a row's source.
    keys.sort(key=lambda key: (not is_wanted(key, options.source_lang), is_wanted(key, options.target_lang)))
    rows: dict[tuple[str, ...], None] = {}
    for batch in batches():
        present = [key for key in keys if key in batch]
        filled = ([value and isinstance(value, str | bytes) for value in batch[key]] for key in present)
        rows |= dict.fromkeys(tuple(compress(present, row)) for row in zip(*filled, strict=True))
        if any(len(row) > 2 for row in rows):
            return None
    directions = list(dict.fromkeys(tuple(map(language_of, row)) for row in rows if len(row) == 2))
    used = sorted({key for row in rows for key in row}, key=keys.index)
    return {"keys": used, "directions": directions} if len(directions) > 1 else None


def _flattened(row: dict[str, Any], depth: int) -> dict[str, Any]:
    if depth == 1 or dict not in map(type, row.values()):
        return row
    flat = {}
    for key, value in row.items():
        if type(value) is dict:
            flat.update({f"{key}.{inner}": each for inner, each in _flattened(value, depth - 1).items()})
        else:
            flat[key] = value
    return flat


def _printed(text: str) -> str:
    return SURROGATE.sub("\ufffd", text)
