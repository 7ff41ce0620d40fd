"""The learner that a scenario asks for."""

from l2d2c_sim.core.errors import BadInput, suggest
from l2d2c_sim.learning.fit_file import read_fit
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.learning.stand_in import Scripted
from l2d2c_sim.learning.surrogate import Surrogate
from l2d2c_sim.scenario.learning import MaskPPOSettings, ScriptedSettings
from l2d2c_sim.scenario.schema import Scenario

DEVICES = ("auto", "cpu", "cuda")


def make_learner(scenario: Scenario, device: str) -> Learner:
    settings = scenario.learner
    if device not in DEVICES:
        raise BadInput(f"--device: '{device}' is not known. {suggest(device, DEVICES)}")
    if isinstance(settings, MaskPPOSettings):
        from l2d2c_sim.learning.mask_ppo import MaskPPO  # stand-ins must start without Numba

        return MaskPPO(settings, scenario.tasks, device)
    if device == "cuda":
        raise BadInput(f"--device cuda: the {settings.kind} learner has no use for a GPU. Leave it out.")
    if isinstance(settings, ScriptedSettings):
        return Scripted(scenario, settings.script)
    return Surrogate(scenario, read_fit(settings.fit))
