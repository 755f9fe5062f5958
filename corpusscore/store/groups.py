"""The flagged share of each group of pairs: by a column's value, or by the host in a column of URLs."""

from collections import Counter
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from corpusscore.rank.norms import HOST
from corpusscore.run_files import META_PREFIX
from corpusscore.store.folder import NO_VALUE, RunFolder
from corpusscore.store.manifest import Group, Grouping

# The column in which a folder's pairs name their file.
FILE_COLUMN = "file"

# `run.json` lists this many of the largest groups. The table has the rest.
LISTED_GROUPS = 1000
# A crawl has millions of hosts. Past this many, the smaller half is forgotten and the rest counted again.
TRACKED_GROUPS = 200_000


def count_groups(folder: RunFolder, group_by: str | None) -> tuple[Grouping, ...]:
    """A grouping by the column of `--group-by`, by the files of a folder, and by each column of URLs."""
    names = [name for name in folder.schema.names if name.startswith(META_PREFIX)]
    if not names:
        return ()
    first = next(folder.batches(names))
    columns = {name.removeprefix(META_PREFIX): _holds_urls(first[name]) for name in names}
    return tuple(
        _grouping(folder, column, by_host)
        for column, by_host in sorted(columns.items(), key=lambda item: item[0] != group_by)
        if by_host or column in (group_by, FILE_COLUMN)
    )


def _hosts(urls: pa.Array) -> pa.Array:
    return pc.struct_field(pc.extract_regex(pc.utf8_lower(urls), HOST), "host")


def _holds_urls(values: pa.Array) -> bool:
    """Whether most values are URLs. The slash tells one from a decimal number or a file's name."""
    urls = _hosts(values.filter(pc.match_substring(values, "/")))
    return bool(2 * pc.count(urls).as_py() > pc.count(values).as_py())


def _grouping(folder: RunFolder, column: str, by_host: bool) -> Grouping:
    pairs: Counter[str] = Counter()
    for names, _ in _named_batches(folder, column, by_host):
        pairs.update(names)
        if len(pairs) > TRACKED_GROUPS:
            pairs = Counter(dict(pairs.most_common(TRACKED_GROUPS // 2)))
    listed = {name for name, _ in pairs.most_common(LISTED_GROUPS)}

    pairs = Counter()
    flagged: Counter[str] = Counter()
    for names, flags in _named_batches(folder, column, by_host):
        pairs.update(name for name in names if name in listed)
        flagged.update(name for name, flag in zip(names, flags, strict=True) if flag and name in listed)
    groups = tuple(Group(name, size, flagged[name]) for name, size in pairs.most_common())
    return Grouping(column, by_host, groups, other_pairs=folder.manifest.pairs - pairs.total())


def _named_batches(folder: RunFolder, column: str, by_host: bool) -> Iterator[tuple[list[str], list[bool]]]:
    for batch in folder.batches([META_PREFIX + column, "flagged"]):
        values = batch[META_PREFIX + column]
        names = pc.coalesce(_hosts(values), values) if by_host else values
        yield [name or NO_VALUE for name in names.to_pylist()], batch["flagged"].to_pylist()
