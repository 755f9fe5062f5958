"""A made run's last pair as a document of 200 pieces, of which the 150th and the 20th are at fault."""

import pyarrow as pa
import pyarrow.parquet as pq

from corpusscore.run_files import PIECES
from corpusscore.store.folder import RunFolder
from tests.support.made_runs import Pair

_SOURCES = [f"Sentence {number}." for number in range(1, 201)]
_TARGETS = [f"Satz {number}." * (number != 150) for number in range(1, 201)]
_FAULTS = {20: (0.9, "misaligned"), 150: (0.99, "omission")}
DOCUMENT = Pair(" ".join(_SOURCES), " ".join(_TARGETS), 0.55, ("omission", "misaligned"))


def with_pieces(folder):
    pieces = []
    for number in range(1, 201):
        score, *reasons = _FAULTS.get(number, (0.01,))
        pieces.append({"score": score, "at_fault": bool(reasons), "reasons": reasons})
        for side, texts in (("source", _SOURCES), ("target", _TARGETS)):
            end = len(" ".join(texts[:number]))
            pieces[-1] |= {f"{side}_start": end - len(texts[number - 1]), f"{side}_end": end}
    table = pq.read_table(folder.table_path)
    pq.write_table(
        table.append_column(PIECES, pa.array([*[None] * (len(table) - 1), pieces])), folder.table_path
    )
    return RunFolder(folder.path)
