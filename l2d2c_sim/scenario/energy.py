"""What agents pay for, and the units of energy as people write them."""

from functools import partial
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, PlainSerializer

from l2d2c_sim.scenario import units
from l2d2c_sim.scenario.fields import Section


def _written(unit: str) -> PlainSerializer:
    return PlainSerializer(partial(units.format_amount, unit=unit))


def _charged(joules: float) -> float:
    if not joules:
        raise ValueError("an agent with an empty battery could do nothing. Write one such as '5 kJ'.")
    return joules


Joules = Annotated[float, BeforeValidator(units.parse_energy), _written("J")]
Watts = Annotated[float, BeforeValidator(units.parse_power), _written("W")]
JoulesPerMegabyte = Annotated[float, BeforeValidator(units.parse_energy_per_data), _written("J/MB")]
Charge = Annotated[Joules, AfterValidator(_charged)]


class Energy(Section):
    """The keys of `agents.energy`."""

    iteration: Joules = 0.0
    send: JoulesPerMegabyte = 0.0
    receive: JoulesPerMegabyte = 0.0
    idle: Watts = 0.0


class OwnEnergy(Section):
    """The prices that differ for one agent."""

    iteration: Joules | None = None
    send: JoulesPerMegabyte | None = None
    receive: JoulesPerMegabyte | None = None
    idle: Watts | None = None

    def over(self, common: Energy) -> Energy:
        return common.model_copy(update={use: price for use, price in self if price is not None})
