"""Whether the recommended encoder knows a corpus's languages, and how long it would take over the corpus."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from corpusscore.guards.language_id import MAJORITY, identify
from corpusscore.hardware import Hardware
from corpusscore.io.languages import LanguagePair, english_name, primary
from corpusscore.parallel import available_cores
from corpusscore.progress import duration
from corpusscore.settings import RECOMMENDED_ENCODER
from corpusscore.text.display import counted
from corpusscore.text.words import split_words

# Those of LaBSE's model card, and other codes for its Norwegian and its Tagalog.
KNOWN_LANGUAGES = frozenset(
    """
    af am ar as az be bg bn bo bs ca ceb co cs cy da de el en eo es et eu fa fi fr fy ga gd gl gu ha haw he hi
    hmn hr ht hu hy id ig is it ja jv ka kk km kn ko ku ky la lb lo lt lv mg mi mk ml mn mr ms mt my ne nl no
    ny or pa pl pt ro ru rw si sk sl sm sn so sq sr st su sv sw ta te tg th tk tl tr tt ug uk ur uz vi wo xh
    yi yo zh zu nb nn fil
    """.split()  # noqa: SIM905
)
# A corpus is judged by so many pairs from each of so many stretches, of this length.
SAMPLED_PAIRS, STRETCHES, STRETCH_PAIRS = 40, 5, 4096
# LaBSE's tokens for each word, and around each sentence. It reads no more than the last in a sentence.
TOKENS_A_WORD, FRAME_TOKENS, MAX_TOKENS = 1.2, 2, 256
# On one core with AVX2, and on an H100.
CORE_TOKENS_A_SECOND, CARD_TOKENS_A_SECOND = 700, 1_500_000
LOADING_SECONDS = 5


def sampled_rows(pairs: int) -> np.ndarray:
    """The rows by which a corpus is judged. They lie in a few stretches, so that little of it is read."""
    starts = np.arange(STRETCHES)[:, None] * pairs // STRETCHES
    return np.unique(
        starts + np.arange(SAMPLED_PAIRS) * min(pairs // STRETCHES, STRETCH_PAIRS) // SAMPLED_PAIRS
    )


def encoder_advice(
    directions: Sequence[LanguagePair], sides: Sequence[Sequence[str]], pairs: int, hardware: Hardware
) -> str:
    """A sentence that recommends the encoder, or "" if there is a language that it is not known to read.

    `sides` has the sources and the targets of the `sampled_rows`.
    """
    codes = [
        primary(tag) if tag else _read_as(texts) if len(directions) == 1 else ""
        for tags in directions
        for tag, texts in zip(tags, sides, strict=True)
    ]
    if not KNOWN_LANGUAGES.issuperset(codes):
        return ""
    languages = dict.fromkeys(english_name(code) or code for code in codes)
    words = np.array([np.diff(split_words(texts).starts) for texts in sides])
    tokens = 2 * pairs * np.minimum(TOKENS_A_WORD * words + FRAME_TOKENS, MAX_TOKENS).mean()
    cores, on_cpu = available_cores(), hardware.device_type == "cpu"
    seconds = LOADING_SECONDS + tokens / (cores * CORE_TOKENS_A_SECOND if on_cpu else CARD_TOKENS_A_SECOND)
    where = counted(cores, "core") if on_cpu else "a GPU as fast as an H100"
    known = " and ".join(languages) if len(languages) <= 2 else f"all {len(languages)} languages"
    return (
        f"Scoring with `--encoder {RECOMMENDED_ENCODER}` should find more of the noise. It knows {known}, "
        f"is a download of 1.9 GB, and adds about {duration(float(f'{seconds:.2g}'))} on {where}."
    )


def _read_as(texts: Sequence[str]) -> str:
    """The language of most of the texts that can be identified, or "" if there is none."""
    labels = Counter(filter(None, identify(texts)))
    return next((label for label, count in labels.items() if count >= MAJORITY * labels.total()), "")
