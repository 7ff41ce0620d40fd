"""Checking that a user's classes fit their seams."""

from pathlib import Path
from typing import Any

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.learners.learner import Learner
from l2d2c_sim.peers.discovery import Discovery
from l2d2c_sim.peers.messages import FIRST_PLUGIN_TAG, KINDS, Message
from l2d2c_sim.scenario.loading import code_references
from l2d2c_sim.scenario.plugins import installed_sources, plugin_of
from l2d2c_sim.scenario.schema import Scenario

_LEARNER_SEAM = ("train", "evaluate", "encode", "decode", "size", "tensors", *Learner.__annotations__)


def message_kinds(strategy: type) -> tuple[type[Message], ...]:
    """The built-in kinds, and the strategy's own."""
    if not issubclass(strategy, Discovery):
        problem = f"{strategy.__name__} must be a subclass of l2d2c_sim.plugins.Discovery."
        raise BadSetting("protocol.discovery", problem)
    kinds = list(KINDS)
    for kind in strategy.messages:
        if not (isinstance(kind, type) and issubclass(kind, Message)):
            problem = f"{strategy.__name__}.messages must hold subclasses of l2d2c_sim.plugins.Message."
            raise BadSetting("protocol.discovery", problem)
        tag, name = kind.__struct_config__.tag, kind.__name__
        taken = [other.__struct_config__.tag for other in kinds]
        if not isinstance(tag, int) or tag < FIRST_PLUGIN_TAG or tag in taken:
            problem = (
                f"{name} needs a tag of its own, from {FIRST_PLUGIN_TAG} up: class {name}(Message, tag=…)."
            )
            raise BadSetting("protocol.discovery", problem)
        if name.upper() in (other.__name__.upper() for other in kinds):
            raise BadSetting("protocol.discovery", f"another message is called {name}. Rename this one.")
        kinds.append(kind)
    return tuple(kinds)


def plugin_mask_size(plugin: type, scenario: Scenario) -> int:
    learner: Any = plugin(scenario, "cpu")
    if missing := [name for name in _LEARNER_SEAM if not hasattr(learner, name)]:
        problem = f"{plugin.__name__} lacks {', '.join(missing)}. See l2d2c_sim.plugins.CustomLearner."
        raise BadSetting("learner.kind", problem)
    return int(learner.size(scenario.protocol.mask_encoding))


def plugin_sources(scenario: Scenario) -> list[Path]:
    """Users' code that is installed. What lies beside a scenario is one of its input files instead."""
    classes = filter(None, (plugin_of(scenario.protocol), plugin_of(scenario.learner)))
    modules = [base.__module__ for plugin in classes for base in plugin.__mro__[:-1]]
    tasks = {"tasks": scenario.tasks.model_dump(mode="json")}
    modules += [holder[key].rpartition(":")[0] for holder, key in code_references(tasks)]
    return sorted({path for module in set(modules) for path in installed_sources(module)})
