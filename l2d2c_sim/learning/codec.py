"""What the wire does to a mask. Both drivers ask this, so a learner's codec acts alike in both."""

from typing import Any
from zlib import crc32

from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.core.jobs import Mask
from l2d2c_sim.learning.learner import CustomLearner, Learner, Learners


def _is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("l2d2c_sim.")


class MaskCodec:
    """Each mask goes through the codec of the backbone that it is for."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        members = learner.members if isinstance(learner, Learners) else [learner]
        self._codecs = {each: _Codec(each) for each in members}
        self.stated_bytes = max(each.stated_bytes for each in self._codecs.values())
        self.is_users = any(each.is_users for each in self._codecs.values())
        self.changes_masks = any(each.changes_masks for each in self._codecs.values())

    def typical_bytes(self, agent: int = 0) -> int:
        """Give the size of this agent's masks, for estimates that are made before any is trained."""
        return self._codecs[self._learner.of(agent)].typical_bytes()

    def size(self, mask: Mask) -> int:
        return self._of(mask).size(mask)

    def encode(self, mask: Mask) -> Mask:
        return self._of(mask).encode(mask)

    def decode(self, mask: Mask) -> Mask:
        return self._of(mask).decode(mask)

    def carry(self, mask: Any) -> Any:
        """Give a mask as its receiver would hold it, in a simulation. An attachment stays as it is."""
        return self._of(mask).carry(mask) if isinstance(mask, Mask) else mask

    def _of(self, mask: Mask) -> "_Codec":
        return self._codecs[self._learner.reader_of(mask.handle)]


class _Codec:
    """A built-in encoding has one size, and `scores` loses nothing, so a simulation need not run them.

    Neither is known of a user's codec, which is therefore called for every mask.
    """

    def __init__(self, learner: Learner) -> None:
        self._learner, self._encoding = learner, learner.scenario.mask_encoding
        self.stated_bytes = int(learner.size(self._encoding))
        users = [vars(kind) for kind in type(learner).__mro__ if not _is_built_in(kind)]
        self.is_users = any(name in defined for defined in users for name in ("encode", "decode", "size"))
        self.changes_masks = self.is_users or self._encoding != "scores"

    def typical_bytes(self) -> int:
        learner = self._learner
        if self.is_users and learner.has("untrained"):
            return len(self._bytes_of(learner.untrained(0)))
        return self.stated_bytes

    def size(self, mask: Mask) -> int:
        return len(self._bytes_of(mask.payload)) if self.is_users else self.stated_bytes

    def encode(self, mask: Mask) -> Mask:
        """Give the mask with bytes as its payload. A stand-in's are padded to the size of the real ones."""
        data = self._bytes_of(mask.payload)
        return Mask(
            mask.handle, mask.performance, data.ljust(0 if self.is_users else self.stated_bytes, b"\0")
        )

    def decode(self, mask: Mask) -> Mask:
        """Undo `encode`. The handle then differs, or an evaluator would take the mask for the original."""
        data = mask.payload
        if not self.is_users and len(data) != self.stated_bytes:
            raise ValueError(f"its mask has {len(data):,} bytes, not {self.stated_bytes:,}")
        # A user's codec may lose more at each hop, so what it gives is named after the bytes.
        handle = mask.handle._replace(encoding=f"{crc32(data):08x}" if self.is_users else self._encoding)
        return Mask(handle, mask.performance, self._learner.decode(data, self._encoding))

    def carry(self, mask: Mask) -> Mask:
        if self.is_users:
            return self.decode(self.encode(mask))
        if mask.handle.encoding == self._encoding:  # A built-in encoding loses nothing the second time.
            return mask
        return mask.encoded(mask.handle._replace(encoding=self._encoding), self._there_and_back)

    def _there_and_back(self, payload: Any) -> Any:
        return self._learner.decode(self._bytes_of(payload), self._encoding)

    def _bytes_of(self, payload: Any) -> bytes:
        data: Any = self._learner.encode(payload, self._encoding)
        if not isinstance(data, bytes | bytearray | memoryview):
            raise RunFailed(
                f"{type(self._learner).__name__}.encode must return bytes, not {type(data).__name__}."
            )
        return bytes(data)


def for_disk(learner: Learner) -> type[Learner]:
    """Give the class whose codec keeps an agent's own masks whole, whatever a subclass does on the wire."""
    parent = next(filter(_is_built_in, type(learner).__mro__))
    return type(learner) if parent in (Learner, CustomLearner) else parent
