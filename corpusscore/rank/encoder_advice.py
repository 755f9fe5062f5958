"""Whether the recommended encoder knows a corpus's languages, and how long it would take over the corpus."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from corpusscore.guards.language_id import MAJORITY, identify
from corpusscore.hardware import Hardware
from corpusscore.io.languages import english_name, primary
from corpusscore.io.shards import Partition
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
# A corpus is judged by so many pairs from each of so many of its shards.
SAMPLED_PAIRS, SAMPLED_SHARDS = 40, 5
# LaBSE's tokens for each word, and around each sentence. It reads no more than the last in a sentence.
TOKENS_A_WORD, FRAME_TOKENS, MAX_TOKENS = 1.2, 2, 256
# On one core with AVX2, and on an H100.
CORE_TOKENS_A_SECOND, CARD_TOKENS_A_SECOND = 700, 1_500_000
LOADING_SECONDS = 5


def encoder_advice(partitions: Sequence[Partition], hardware: Hardware) -> str:
    """A sentence that recommends the encoder, or "" if there is a language that it is not known to read."""
    languages: dict[str, None] = {}
    tokens = 0.0
    for partition in partitions:
        shards = partition.shards[:: -(-len(partition.shards) // SAMPLED_SHARDS)]
        rows = [row for shard in shards for row in shard.rows[:: -(-len(shard.rows) // SAMPLED_PAIRS)]]
        _, *sides = zip(*partition.look_up(rows, as_given=False).values(), strict=True)
        for tag, texts in zip(partition.tags, sides, strict=True):
            language = primary(tag) if tag else _read_as(texts)
            if language not in KNOWN_LANGUAGES:
                return ""
            languages[english_name(language) or language] = None
            words = np.diff(split_words(texts).starts)
            tokens += partition.pairs * np.minimum(TOKENS_A_WORD * words + FRAME_TOKENS, MAX_TOKENS).mean()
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
