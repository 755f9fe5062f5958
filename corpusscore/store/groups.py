"""The flagged share of each group of pairs: by a column's value, or by the host in a column of URLs."""

from collections import Counter
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from corpusscore.rank.norms import HOST
from corpusscore.run_files import META_PREFIX
from corpusscore.store.folder import RunFolder, or_no_value
from corpusscore.store.manifest import Group, Grouping
from corpusscore.store.table import value_counts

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
        pairs.update(value_counts(names))
        if len(pairs) > TRACKED_GROUPS:
            pairs = Counter(dict(pairs.most_common(TRACKED_GROUPS // 2)))
    listed = pa.array([name for name, _ in pairs.most_common(LISTED_GROUPS)])

    pairs, flagged = Counter(), Counter[str]()
    for names, flags in _named_batches(folder, column, by_host):
        is_listed = pc.is_in(names, listed)
        pairs.update(value_counts(names.filter(is_listed)))
        flagged.update(value_counts(names.filter(pc.and_(is_listed, flags))))
    groups = tuple(Group(name, size, flagged[name]) for name, size in pairs.most_common())
    return Grouping(column, by_host, groups, other_pairs=folder.manifest.pairs - pairs.total())


def _named_batches(folder: RunFolder, column: str, by_host: bool) -> Iterator[tuple[pa.Array, pa.Array]]:
    for batch in folder.batches([META_PREFIX + column, "flagged"]):
        values = batch[META_PREFIX + column]
        names = pc.coalesce(_hosts(values), values) if by_host else values
        yield or_no_value(names), batch["flagged"]
