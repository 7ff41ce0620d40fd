"""What an adversary is: an agent that runs the scenario's protocol, with a false face towards its peers."""

from collections.abc import Mapping
from typing import Any

from l2d2c_sim.agent.standing import Standing
from l2d2c_sim.agent.wire import carries_masks, map_masks
from l2d2c_sim.core.jobs import Attachment, Mask
from l2d2c_sim.core.node import Send
from l2d2c_sim.plan.plan import Plan


class Behaviour:
    """How an adversary departs from its protocol, whichever that is. By itself it does nothing wrong."""

    sends_masks = True
    """If this is false, no message that holds a mask is sent."""

    def __init__(self, standing: Standing) -> None:
        self.standing, self.learner = standing, standing.learner
        self.settings: Any = standing.place.scenario.adversaries
        self.held = standing.masks
        """These are the masks that it really has, by task."""

    @classmethod
    def check(cls, plan: Plan) -> None:
        """Raise `BadSetting` if the scenario cannot work with this behaviour."""

    def shown(self) -> Mapping[int, Mask]:
        """Give what its protocol and discovery take for its masks, and so claim and serve."""
        return self.held

    def payload_sent(self, task: int, payload: Any) -> Any:
        """Give what leaves in place of each payload that its protocol sends."""
        return payload

    def tamper(self, send: Send) -> list[Send]:
        kind: type = type(send.message)
        if not carries_masks(kind):
            return [send]
        return [Send(map_masks(send.message, self.forge), send.receivers)] if self.sends_masks else []

    def forge(self, mask: Any) -> Any:
        """A forgery gets the adversary's own name, so that nothing takes its claim for an earned one."""
        if isinstance(mask, Attachment):
            return mask
        tasks = (task for task, held in self.held.items() if held.payload is mask.payload)
        standing, payload = self.standing, mask.payload
        if standing.fits(mask):  # Its learner could not read any other.
            payload = self.payload_sent(next(tasks, standing.topic), payload)
        return Mask(standing.new_handle(standing.place.fleet.under(mask.handle)), mask.performance, payload)
