"""The learner that a scenario asks for."""

from l2d2c_sim.core.errors import BadInput, suggest
from l2d2c_sim.learners.fit import read_fit
from l2d2c_sim.learners.learner import Learner
from l2d2c_sim.learners.stand_ins import Scripted, Surrogate
from l2d2c_sim.scenario.learners import (
    BaselineSettings,
    EWCSettings,
    MaskPPOSettings,
    ScriptedSettings,
    SurrogateSettings,
)
from l2d2c_sim.scenario.plugins import plugin_of
from l2d2c_sim.scenario.schema import Scenario

DEVICES = ("auto", "cpu", "cuda")


def make_learner(scenario: Scenario, device: str) -> Learner:
    settings = scenario.learner
    if device not in DEVICES:
        raise BadInput(f"--device: '{device}' is not known. {suggest(device, DEVICES)}")
    if isinstance(settings, MaskPPOSettings):
        return _mask_ppo(scenario, settings, device)
    if plugin := plugin_of(settings):
        learner: Learner = plugin(scenario, device)
        if device == "cuda" and learner.device != "cuda":
            raise BadInput(f"--device cuda: {plugin.__name__} does not run on a GPU. Leave it out.")
        return learner
    if device == "cuda":
        raise BadInput(f"--device cuda: the {settings.kind} learner has no use for a GPU. Leave it out.")
    if isinstance(settings, BaselineSettings):
        return _baseline(scenario, settings)
    if isinstance(settings, ScriptedSettings):
        return Scripted(scenario, settings.script)
    assert isinstance(settings, SurrogateSettings)
    return Surrogate(scenario, read_fit(settings.fit))


# Real learners are imported here, so that stand-ins start without Numba.
def _mask_ppo(scenario: Scenario, settings: MaskPPOSettings, device: str) -> Learner:
    from l2d2c_sim.learners.devices import choose_device
    from l2d2c_sim.learners.mask_ppo import MaskPPO

    device, reason = choose_device(scenario, settings) if device == "auto" else (device, None)
    learner = MaskPPO(settings, scenario.tasks, device, scenario.agents.count)
    learner.device_reason = reason
    return learner


def _baseline(scenario: Scenario, settings: BaselineSettings) -> Learner:
    from l2d2c_sim.methods.dd_ppo.learner import DDPPO
    from l2d2c_sim.methods.impala.learner import Impala
    from l2d2c_sim.methods.ppo.learner import OnlineEWC, PlainPPO

    if isinstance(settings, EWCSettings):
        return OnlineEWC(scenario, settings)
    return {"ppo": PlainPPO, "dd_ppo": DDPPO, "impala": Impala}[settings.kind](scenario, settings)
