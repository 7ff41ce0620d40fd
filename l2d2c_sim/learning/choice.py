"""The learner that a scenario asks for."""

from l2d2c_sim.core.errors import BadInput, suggest
from l2d2c_sim.learning.fit_file import read_fit
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.learning.stand_in import Scripted
from l2d2c_sim.learning.surrogate import Surrogate
from l2d2c_sim.scenario.learning import MaskPPOSettings, ScriptedSettings, SurrogateSettings
from l2d2c_sim.scenario.plugins import plugin_of
from l2d2c_sim.scenario.schema import Scenario

DEVICES = ("auto", "cpu", "cuda")


def make_learner(scenario: Scenario, device: str) -> Learner:
    settings = scenario.learner
    if device not in DEVICES:
        raise BadInput(f"--device: '{device}' is not known. {suggest(device, DEVICES)}")
    if isinstance(settings, MaskPPOSettings):
        from l2d2c_sim.learning.mask_ppo import MaskPPO  # stand-ins must start without Numba

        return MaskPPO(settings, scenario.tasks, device)
    if plugin := plugin_of(settings):
        learner: Learner = plugin(scenario, device)
        if device == "cuda" and learner.device != "cuda":
            raise BadInput(f"--device cuda: {plugin.__name__} does not run on a GPU. Leave it out.")
        return learner
    if device == "cuda":
        raise BadInput(f"--device cuda: the {settings.kind} learner has no use for a GPU. Leave it out.")
    if isinstance(settings, ScriptedSettings):
        return Scripted(scenario, settings.script)
    assert isinstance(settings, SurrogateSettings)
    return Surrogate(scenario, read_fit(settings.fit))
