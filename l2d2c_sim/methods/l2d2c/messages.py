"""The paper's four messages, and one more for a request that cannot be served."""

from l2d2c_sim.seam import Mask, Message, TaskQuery


class QR(Message, frozen=True, tag=2):
    """This provider has a better mask."""

    meaning = "query response, which offers a better mask"

    incarnation: int
    query: int
    task: int
    provider: int
    performance: float


class IDQ(TaskQuery, frozen=True, tag=1):
    """Who has a better mask for this task?"""

    meaning = "task identification query, which asks who has a better mask for a task"

    def offer(self, provider: int, performance: float) -> QR:
        return QR(self.incarnation, self.query, self.task, provider, performance)


class MR(Message, frozen=True, tag=3):
    """Send me your mask for this task."""

    meaning = "mask request, which asks for an offered mask"
    is_request = True

    request: int
    task: int


class MTR(Message, frozen=True, tag=4):
    """Here is the mask that you requested."""

    meaning = "mask transfer, the message that carries the mask"

    request: int
    task: int
    mask: Mask


class NOMASK(Message, frozen=True, tag=5):
    """I hold no mask for that task."""

    meaning = "the answer to a request for a mask that the provider does not hold"

    request: int
    task: int
