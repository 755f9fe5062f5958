"""Plant noise of known kinds in a whole corpus."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from corpusscore.rank.damage import GROSS_DAMAGES, damaged

CLEAN = "clean"
SHIFTED_BLOCK = (8, 30)


@dataclass(frozen=True)
class Planted:
    sources: list[str]
    targets: list[str]
    kinds: list[str]  # CLEAN, or what was done to the pair


def plant(
    sources: Sequence[str], targets: Sequence[str], share: float, seed: int, foreign: Sequence[str] = ()
) -> Planted:
    """Damage about `share` of the targets, in equal parts: each of `GROSS_DAMAGES`, and shifted blocks.

    Wrong-language targets are drawn from `foreign`, if it is given.
    """
    chance = Random(seed)
    planted = Planted(list(sources), list(targets), [CLEAN] * len(sources))
    each = round(len(sources) * share / (len(GROSS_DAMAGES) + 1))
    _shift_blocks(planted, each, chance)
    free = [index for index, kind in enumerate(planted.kinds) if kind == CLEAN]
    chosen = chance.sample(free, min(each * len(GROSS_DAMAGES), len(free)))
    for index, kind in zip(chosen, list(GROSS_DAMAGES) * each, strict=False):
        pair, other = (sources[index], targets[index]), chance.randrange(len(sources))
        noisy = damaged(GROSS_DAMAGES[kind], pair, (sources[other], targets[other]), 1, chance)
        if kind == "wrong_language" and foreign:
            noisy = pair[0], chance.choice(foreign)
        if noisy != pair:
            (planted.sources[index], planted.targets[index]), planted.kinds[index] = noisy, kind
    return planted


def _shift_blocks(planted: Planted, pairs: int, chance: Random) -> None:
    """Rotate the targets of separate blocks by one line, until about so many pairs are wrong."""
    stride = SHIFTED_BLOCK[1] + 2
    places = range(0, len(planted.kinds) - stride + 1, stride)
    for first in chance.sample(places, len(places)):
        if pairs < SHIFTED_BLOCK[0] / 2:
            return
        size = chance.randint(*SHIFTED_BLOCK)
        block = planted.targets[first : first + size]
        planted.targets[first : first + size] = block[1:] + block[:1]
        planted.kinds[first : first + size] = ["shifted"] * size
        pairs -= size
