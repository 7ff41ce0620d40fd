"""A base for users' learners."""

from typing import Any

import numpy as np

from l2d2c_sim.scenario.schema import Scenario


class CustomLearner:
    """A subclass adds `train`, `evaluate`, `encode`, `decode` and `size`, as `Learner` describes them."""

    engine: str | None = None
    device = "cpu"  # where it really runs
    inline = False
    statistics: tuple[str, ...] = ()

    def __init__(self, scenario: Scenario, device: str) -> None:
        """`device` is what the user asked for: auto, cpu or cuda."""
        self.scenario = scenario
        self.settings: Any = scenario.learner

    def tensors(self, payload: Any) -> dict[str, np.ndarray]:
        learner: Any = self
        return {"encoded": np.frombuffer(learner.encode(payload, "scores"), np.uint8)}
