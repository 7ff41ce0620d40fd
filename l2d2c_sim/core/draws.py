"""Named randomness: every draw is a hash of the seed, a purpose and some counters.

Nothing has a position in a stream, so one part of a run cannot shift the draws of another, and any machine
gives the same numbers.
"""

from collections.abc import Iterator
from hashlib import blake2b

_WORD = 2**64 - 1
_GOLDEN = 0x9E3779B97F4A7C15


class Draws:
    """Random numbers that repeat with the run.

    Make one as `Draws(seed, purpose)`, with any name as the purpose.

    The same seed, purpose and counters always give the same number, so pass counters that tell your draws
    apart, such as the iteration.
    """

    __slots__ = ("_key",)

    def __init__(self, seed: int, purpose: str) -> None:
        self._key = int.from_bytes(blake2b(f"{seed}/{purpose}".encode(), digest_size=8).digest(), "big")

    def bits(self, *counters: int) -> int:
        """64 random bits: SplitMix64's finaliser, once for each counter."""
        word = self._key
        for counter in counters:
            word = (word + (counter + 1) * _GOLDEN) & _WORD
            word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 & _WORD
            word = (word ^ word >> 27) * 0x94D049BB133111EB & _WORD
            word ^= word >> 31
        return word

    def under(self, *counters: int) -> "Draws":
        """Give the draws whose counters begin with these, which then need not be hashed again for each."""
        draws = object.__new__(Draws)
        draws._key = self.bits(*counters)
        return draws

    def uniform(self, *counters: int) -> float:
        """Draw a number in [0, 1)."""
        return (self.bits(*counters) >> 11) / 2**53

    def below(self, limit: int, *counters: int) -> int:
        """Draw a whole number from 0 to just below the limit."""
        return self.bits(*counters) * limit >> 64

    def shuffled(self, count: int, *counters: int) -> Iterator[int]:
        """Give the numbers below `count` in random order. Taking k of them costs only k steps."""
        moved: dict[int, int] = {}
        draws = self.under(*counters)
        for position in range(count):
            pick = position + draws.below(count - position, position)
            yield moved.get(pick, pick)
            moved[pick] = moved.pop(position, position)
