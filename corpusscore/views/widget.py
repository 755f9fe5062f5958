"""The live view as a notebook widget: it carries its script's questions to a `LiveReview`."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import anywidget
from IPython import get_ipython

from corpusscore.errors import CorpusScoreError
from corpusscore.progress import showing_progress
from corpusscore.text.display import printable
from corpusscore.views.live import LiveReview
from corpusscore.views.page import SCRIPTS
from corpusscore.views.rendering import source_of

# The others may read every pair. They take turns on a thread of their own, so that no decision waits for
# them.
_AT_ONCE = ("start", "decide", "offer")
_IN_TURN = ("status", "find", "pairs", "at_cut", "apply")


class ReviewWidget(anywidget.AnyWidget):
    """What `Run.review` gives. Its state holds no text of the corpus, so a saved notebook holds none."""

    _esm = f"export default {{ async render({{ model, el }}) {{\n{source_of(*SCRIPTS, 'live.js')}\n}} }};\n"

    def __init__(self, live: LiveReview) -> None:
        super().__init__()
        self._live, self._turns = live, ThreadPoolExecutor(1, "corpusscore-review")
        self.on_msg(self._receive)
        self._state = live.outward_state()
        if shell := get_ipython():
            shell.events.register("post_run_cell", self._after_cell)

    def __repr__(self) -> str:
        return (
            f"The live review of {printable(str(self._live.folder.path))}. It needs a notebook with a "
            "running kernel: run this cell again. Your decisions are saved in the run."
        )

    def _after_cell(self, _result: object) -> None:
        with suppress(OSError):
            before, self._state = self._state, self._live.outward_state()
            if self._state != before:
                self.send({"ask": "cell"})

    def _receive(self, _widget: object, message: dict[str, Any], _buffers: object) -> None:
        if message["ask"] in _AT_ONCE:
            self._answer(message)
        elif message["ask"] in _IN_TURN:
            self._turns.submit(self._answer, message)

    def _answer(self, message: dict[str, Any]) -> None:
        """Every view of the widget gets the answer. So each also hears of the others' decisions."""
        reply = {"id": message["id"], "ask": message["ask"]}
        try:
            with showing_progress(False):
                self._live.folder.follow_learning()
                reply["answer"] = getattr(self._live, message["ask"])(**message["with"])
        except Exception as error:
            # A kernel shows no traceback of a widget's handler, and the page must not wait for ever.
            unforeseen = (
                f"That failed, and your decisions are safe. Try again, or run the cell again. ({error!r})"
            )
            reply["error"] = str(error) if isinstance(error, CorpusScoreError | OSError) else unforeseen
        self.send(reply)
