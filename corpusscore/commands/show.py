"""`show`: print a run's summary, its worst pairs, or one pair explained."""

from corpusscore.commands.options import ShowOptions
from corpusscore.store.folder import RunFolder
from corpusscore.views import terminal
from corpusscore.views.explanation import explain_pair
from corpusscore.views.pairs import PairViewer


def run(options: ShowOptions) -> int:
    folder = RunFolder(options.run)
    if options.line is not None:
        terminal.print_explanation(explain_pair(PairViewer(folder, options.shade), options.line))
    elif options.reason:
        terminal.print_worst(folder, options.top, options.reason, shade=options.shade)
    else:
        terminal.print_summary(folder, options.top, shade=options.shade)
    return 0
