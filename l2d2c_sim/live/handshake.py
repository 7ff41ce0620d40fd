"""The frames that belong to a connection rather than to the protocol. docs/wire.md lists them."""

import json
from hashlib import blake2b

from l2d2c_sim.agent.messages import Message
from l2d2c_sim.agent.wire import Decoder
from l2d2c_sim.live.addresses import Address
from l2d2c_sim.live.limits import Refusal
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.scenario.code import labelled
from l2d2c_sim.scenario.learners import PAPERS_NETWORK

WIRE_VERSION = 1
MAX_HELLO_BYTES = 4096

_MAX_TERM_LENGTH = 400
# The learner's keys that change how a mask acts. A greeting names those that differ from the paper's.
_ACTING_KEYS = "mask", "network", "activation", "critic", "deviation"


class _AnyHello(Message, frozen=True, tag=-1):
    """How the greeting of every version begins."""

    version: int


class Hello(Message, frozen=True, tag=-1):
    """The greeting that begins a connection."""

    version: int
    agent: int
    incarnation: int
    address: Address
    masks: bool  # the connection is for masks, and for nothing else
    stream: int  # a random name for the frames that follow
    terms: dict[str, str]
    callee: int | None = None  # whom a caller means to reach, since its first message follows unasked


class Addresses(Message, frozen=True, tag=-2):
    """Messages name agents by id alone, so this goes ahead of them: (agent, address, incarnation)."""

    known: tuple[tuple[int, Address, int], ...]


_versions, _hellos = Decoder([_AnyHello]), Decoder([Hello])


def terms_of(plan: Plan) -> dict[str, str]:
    """What two agents must have in common for one's mask to mean anything to the other."""
    scenario = plan.scenario
    learner = PAPERS_NETWORK | labelled(scenario.learner.model_dump(mode="json"))
    kind = learner["kind"].rpartition(":")[2]
    unlike = "".join(f", {key} {learner[key]}" for key in _ACTING_KEYS if learner[key] != PAPERS_NETWORK[key])
    tasks = labelled(scenario.tasks.model_dump(mode="json", exclude_none=True))
    for environment in tasks.get("envs", ()):
        environment.pop("measured", None)  # only the values matter
    terms = {
        "backbone": f"{kind}, hidden {learner.get('hidden')}, seed {learner.get('backbone_seed')}{unlike}",
        "task set": json.dumps(tasks, sort_keys=True),
        "mask encoding": scenario.mask_encoding,
        "message set": " ".join(f"{k.__struct_config__.tag}={k.__name__}" for k in plan.message_kinds),
    }
    if plan.fleet.backbones != [labelled(plan.learner_class.describe_backbone(scenario.learner))]:
        # A mask's handle says which backbone it is for, so all must agree on who has which.
        terms["backbone"] = f"one of {plan.fleet.backbones}, by agent {plan.fleet.backbone_of}"
    return {name: _shortened(text) for name, text in terms.items()}


def read_hello(body: bytes) -> Hello:
    try:
        opening = _versions.decode(body)
        assert isinstance(opening, _AnyHello)
        if opening.version != WIRE_VERSION:
            raise Refusal("version", f"its wire version is {opening.version}, and ours is {WIRE_VERSION}")
        hello = _hellos.decode(body)
    except ValueError:
        raise Refusal("malformed", "its first frame is no greeting") from None
    assert isinstance(hello, Hello)
    return hello


def check_terms(hello: Hello, terms: dict[str, str]) -> None:
    for name, ours in terms.items():
        if (theirs := hello.terms.get(name)) != ours:
            raise Refusal(name.replace(" ", "_"), f"its {name} is {theirs!r}, and ours is {ours!r}")


def _shortened(text: str) -> str:
    if len(text) <= _MAX_TERM_LENGTH:
        return text
    return f"{text[: _MAX_TERM_LENGTH - 40]}... {blake2b(text.encode(), digest_size=16).hexdigest()}"
