"""Which learner each agent has, and so which backbone each mask is for."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.core.jobs import MAX_BACKBONES, Handle
from l2d2c_sim.scenario.code import labelled
from l2d2c_sim.scenario.learners import LearnerShape
from l2d2c_sim.scenario.plugins import class_of, label
from l2d2c_sim.scenario.schema import Scenario

# A mask that was made from masks over several backbones fits none.
NO_BACKBONE = MAX_BACKBONES


class Fleet:
    """The scenario's distinct learners and backbones, each numbered in the order of its first agent.

    Every agent knows the scenario. So a peer only ever gives a number, and never sizes or code of its own.
    """

    def __init__(self, scenario: Scenario) -> None:
        agents = scenario.agents
        written = {"learner": scenario.learner} | scenario.other_learners()
        keys = ["learner"] * agents.count
        for name, members in agents.members().items():
            keys[members.start : members.stop] = [f"agents.groups.{name}.learner"] * len(members)
        for agent in (agent for agent, own in agents.per_agent.items() if own.learner):
            keys[agent] = f"agents.per_agent.{agent}.learner"
        keys += keys[:1] * (scenario.hosts - agents.count)  # A server has agent 0's.

        self.learners: dict[str, LearnerShape] = {}  # Each is under the first key that describes it.
        backbones: list[
            dict[str, Any]
        ] = []  # Code goes by its place here, since two files can have one name.
        distinct: list[LearnerShape] = []
        numbers: dict[str, tuple[int, int]] = {}
        for key in dict.fromkeys(keys):
            settings = written[key]
            if settings not in distinct:
                distinct.append(settings)
                self.learners[key] = settings
                _check_beside(scenario.learner, settings, key, len(distinct))
            backbone = class_of(settings).describe_backbone(settings)
            if backbone not in backbones:
                backbones.append(backbone)
            numbers[key] = distinct.index(settings), backbones.index(backbone)
        self.backbones: list[dict[str, Any]] = labelled(backbones)
        self.is_unlike = len(self.backbones) > 1
        self.learner_of: Sequence[int] = [numbers[key][0] for key in keys]  # by host
        self.backbone_of: Sequence[int] = [numbers[key][1] for key in keys]
        self.sizes = Counter(self.learner_of[: agents.count])  # This counts each learner's agents.
        self.name = " and ".join(dict.fromkeys(label(each.kind) for each in distinct))
        self._agents = agents.count

    def under(self, handle: Handle) -> int:
        """Give the number of the backbone that the mask of this handle is for."""
        return handle.backbone(self.backbone_of) if self.is_unlike else 0

    def key_of(self, agent: int) -> str:
        """Say where the scenario describes this agent's learner."""
        return list(self.learners)[self.learner_of[agent]]

    def agents_over(self, backbone: int) -> list[int]:
        return [agent for agent in range(self._agents) if self.backbone_of[agent] == backbone]

    def descriptions(self) -> Iterator[str]:
        """Say in words what sets each backbone apart from the others."""
        first = self.backbones[0]
        for number, backbone in enumerate(self.backbones):
            differs = (
                key for key in backbone if any(each.get(key) != first.get(key) for each in self.backbones)
            )
            words = [f"{key} {backbone[key]}" for key in differs]
            if self.backbones.count(backbone) > 1:  # Only the code's place differs, and results name no path.
                words.append(f"the code of {self.key_of(self.backbone_of.index(number))}")
            yield ", ".join(words)


def _check_beside(first: LearnerShape, other: LearnerShape, key: str, count: int) -> None:
    if count > MAX_BACKBONES:
        raise BadSetting(key, f"a run may have at most {MAX_BACKBONES:,} different learners.")
    ours, theirs = class_of(first), class_of(other)
    names = f"{label(other.kind)} and {label(first.kind)}"
    if ours.learns != theirs.learns:
        raise BadSetting(f"{key}.kind", f"of {names} only one learns, so their returns do not compare.")
    is_same_method = (ours.one_network, ours.protocol) == (theirs.one_network, theirs.protocol)
    if not (is_same_method if ours.learns else ours is theirs):
        raise BadSetting(f"{key}.kind", f"{names} are different methods. Compare them in a study.")
    if other != first and not ours.takes_other_protocols and ours.protocol.messages:
        raise BadSetting(key, f"under {label(first.kind)} all agents train one network. Leave this out.")
