"""Finding text in every pair of a run. The report's script folds text in the same way."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusscore.store.folder import RunFolder

# Characters that keyboards give for one another: forms of sigma, kaf, gaf and yeh, and each digit.
ALIKE = (
    "σς",
    "كک",
    "گګ",
    "يیى",
    *(f"{digit}{chr(0x660 + digit)}{chr(0x6F0 + digit)}" for digit in range(10)),
)


def holding(folder: RunFolder, text: str) -> NDArray[np.bool_]:
    """Which pairs hold the text on a side or in another column, in any case or form."""
    alike = {character: group for group in ALIKE for character in group}
    pattern = "".join(
        "[" + "".join(f"\\x{{{ord(each):x}}}" for each in alike.get(character, character)) + "]"
        for character in unicodedata.normalize("NFKD", text)
    )

    def matches(texts: pa.Array) -> pa.Array:
        return pc.match_substring_regex(
            pc.utf8_normalize(texts.cast(pa.string()), "NFKD"), pattern, ignore_case=True
        ).fill_null(False)

    batches = folder.batches(["source", "target", *folder.shown_columns])
    return np.concatenate([np.any(list(map(matches, batch.columns)), axis=0) for batch in batches])
