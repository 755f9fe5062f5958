"""The guards on a single pair."""

from corpusscore.guards.pairs import guard_chunk
from corpusscore.io.chunk import Chunk
from corpusscore.reasons import Fault

SOUND = Fault(0)


def faults(source, target):
    """The same whichever side is the source, and whatever stands next to the pair."""
    found = guard_chunk(Chunk(1, ["ab ab ab Ã", source, "¤ ab", target], ["x", target, "y", source]))
    assert found[1] == found[3]
    return Fault(int(found[1]))
