"""What the nodes of DD-PPO and IMPALA say to each other."""

from l2d2c_sim.core.masks import Parcel
from l2d2c_sim.peers.messages import Message


class Bulk(Message, frozen=True):
    """It shares bandwidth as a mask does, and counts among the mask bytes."""

    parcel: Parcel


class GRADIENT(Bulk, frozen=True, tag=32):
    round: int  # minibatches since the run began


class RESEND(Message, frozen=True, tag=33):
    """I am still waiting for your gradient."""

    round: int


class TRAJECTORY(Bulk, frozen=True, tag=34):
    task: int


class WEIGHTS(Bulk, frozen=True, tag=35):
    incarnation: int
    version: int


BASELINE_KINDS: dict[str, tuple[type[Message], ...]] = {
    "dd_ppo": (GRADIENT, RESEND),
    "impala": (TRAJECTORY, WEIGHTS),
}
