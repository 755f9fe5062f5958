"""`compare`: what differs between the exports of two runs, or of one run under two sets of options."""

from corpusscore.commands.options import CompareOptions
from corpusscore.errors import UsageError
from corpusscore.export.changes import Changes, Export
from corpusscore.export.criteria import Criteria
from corpusscore.store.folder import RunFolder
from corpusscore.views.changes import ChangesSummary


def run(options: CompareOptions) -> int:
    if len(options.runs) > 2:
        raise UsageError(f"compare takes one run or two, and not {len(options.runs)}.")
    compare(RunFolder(options.runs[0]), RunFolder(options.runs[-1]), options).print()
    return 0


def compare(before: RunFolder, after: RunFolder, options: CompareOptions) -> ChangesSummary:
    criteria = options.before or Criteria(), options.after or Criteria()
    if before.table_path.samefile(after.table_path) and criteria[0] == criteria[1]:
        raise UsageError('there is nothing to compare. Name a second run, or add --after "EXPORT OPTIONS".')
    return ChangesSummary(Changes(*map(Export, (before, after), criteria)), options.top)
