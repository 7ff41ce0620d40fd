"""The keys of `protocol`, in groups. A protocol has a group only if it, or a part that it uses, reads it."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field, SerializeAsAny

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.core.jobs import Encoding
from l2d2c_sim.core.time import MILLISECOND, MINUTE, SECOND
from l2d2c_sim.scenario.fields import AnyCase, Count, Ids, Period, Section, Whole
from l2d2c_sim.scenario.learners import LEARNERS
from l2d2c_sim.scenario.names import BROUGHT, DISCOVERY, LEARNER, PROTOCOL
from l2d2c_sim.scenario.plugins import Plugins


class ProtocolSettings(Section):
    """Every protocol has this one key."""

    kind: str = PROTOCOL.default


class ConnectionSettings(Section):
    """A protocol has this key if it can learn that a peer is out of reach."""

    connect_timeout: Period = 3 * SECOND


class MembershipSettings(ConnectionSettings):
    """These keys say how an agent comes to know its peers, and finds those that have come back."""

    bootstrap: Ids | None = None
    probe_interval: Period | None = None  # By default, each query has probes of its own.

    @property
    def probe_period(self) -> int:
        """The time between the probes that go out whether or not the agent asks for anything."""
        return self.probe_interval or 30 * SECOND


class TrialSettings(Section):
    """A peer's mask is played for this many episodes before it is used."""

    episodes: Annotated[Count, Field(le=100_000)] = 5


class TrialOfProvider(TrialSettings):
    """A provider whose mask fails its trial is also passed over for a while."""

    pass_over: Period = 10 * MINUTE


class TransferSettings(Section):
    """A protocol has these keys if any of its messages can hold a mask."""

    mask_encoding: Annotated[Encoding, AnyCase] = "scores"
    verify: TrialSettings | None = None


class WaryTransferSettings(TransferSettings):
    """The same keys, for a protocol that can do without a provider."""

    verify: TrialOfProvider | None = None


class Distillation(Section):
    """A mask over another backbone is learnt from for this many iterations."""

    iterations: Annotated[Count, Field(le=1000)] = 1


class DistilSettings(Section):
    """A protocol has this key if it hands masks on whole, and does not average or mix them."""

    distil: Distillation | None = None


class RequestSettings(Section):
    """This base has `transfer_timeout`, for a protocol that waits for masks or other bulk data."""

    transfer_timeout: Period = 60 * SECOND


class QuerySettings(RequestSettings):
    """This base has `reply_window` and `transfer_timeout`, for a protocol that collects replies and then
    fetches.

    A scenario in which either is too short gets a warning.
    """

    reply_window: Period = 200 * MILLISECOND


class DiscoverySettings(Section):
    """This key names a strategy, which brings keys of its own."""

    discovery: str = DISCOVERY.default


class FanoutSettings(Section):
    """A strategy has this key if it asks or probes only a few peers at a time."""

    fanout: Count = 3


class HubSettings(Section):
    """These keys say who keeps a directory, and how often it is repaired."""

    hubs: (
        Count
        | Annotated[list[Whole], Field(min_length=1), AfterValidator(lambda ids: [*dict.fromkeys(ids)])]
        | None
    ) = None
    report_interval: Period = 5 * MINUTE


PROTOCOLS = Plugins(ProtocolSettings, PROTOCOL, DISCOVERY)
AnyProtocol = Annotated[SerializeAsAny[ProtocolSettings], PROTOCOLS.validator]


def beside_learner(protocol: Any, learner: Any) -> Any:
    """Take both as written. If the learner brings a protocol, that replaces the default one."""
    written = PROTOCOLS.spelt_out(protocol)
    learner = dict(learner) if isinstance(learner, Section) else LEARNERS.spelt_out(learner)
    if not (isinstance(written, dict) and isinstance(learner, dict)):
        return protocol
    (name,) = LEARNERS.chosen(learner)
    try:
        is_brought = PROTOCOLS.chosen(written)[0] == PROTOCOL.default and LEARNER.find(name).protocol
    except BadSetting:  # Validation says so, with the key's place.
        return protocol
    return written | {"kind": BROUGHT + name} if is_brought else written


def keys_read(protocol: Any, learner: Any) -> list[str]:
    """The keys that a `protocol` section, as written, may have beside this learner."""
    return PROTOCOLS.keys_of(beside_learner(protocol, learner))
