"""From a study file to its cells. Every one is checked here, before any runs."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from l2d2c_sim.core.errors import BadInput, BadSetting, suggest
from l2d2c_sim.core.records import EVENT_KINDS
from l2d2c_sim.core.time import seconds
from l2d2c_sim.core.wording import slug
from l2d2c_sim.learning.devices import asked_for
from l2d2c_sim.plan.expectations import figure_names, runs_own_code, why_no_figure
from l2d2c_sim.plan.plan import Plan, make_plan, resolve_anew
from l2d2c_sim.scenario.consistency import check_agents
from l2d2c_sim.scenario.layers import Layers
from l2d2c_sim.scenario.learners import MaskPPOSettings
from l2d2c_sim.scenario.loading import Source, code_references, portable, read_layers
from l2d2c_sim.sim.definitions import Definitions, gather
from l2d2c_sim.studies.cell import Cell, code_of
from l2d2c_sim.studies.grid import ARM, MAX_CELLS, Point, flat, overruled, points, shown
from l2d2c_sim.studies.manifest import Group, Manifest, Part
from l2d2c_sim.studies.schema import Written, read_study
from l2d2c_sim.tasks.trials import Trials

# Rough seconds, only to order the cells and to weigh the progress.
_REAL_ITERATION, _STAND_IN_ITERATION, _QUERY, _START = 3.5e-3, 1e-4, 1.2e-5, 0.05
_LONGEST_SETTINGS = 400  # in characters


class Design:
    """`cells` holds each distinct run once, by its key. The manifest's groups name them by those keys."""

    def __init__(
        self,
        source: Source,
        overrides: Sequence[Mapping[str, Any]],
        seeds: Sequence[int] | None,
        only: Sequence[str],
        device: str,
        engine_of: Callable[[Cell], dict[str, Any]],
    ) -> None:
        self.cells: dict[str, Cell] = {}
        self._overrides, self._seeds, self._device = overrides, seeds, device
        self._engine_of, self._read = engine_of, cache(Path.read_bytes)
        self._engines: dict[str, dict[str, Any]] = {}
        self._definitions: dict[str, Definitions] = {}
        self._trials = Trials()
        self._fixed = dict(item for override in overrides for item in flat(override))
        self._warnings: dict[str, None] = {}
        self._notes: dict[str, None] = {}
        self._figures: set[str] = set()  # that a run of the part in hand can have
        self._has_own_code = False
        if self._fixed.keys() & {"seed", "seeds"}:
            raise BadInput("--set: choose a study's seeds with --seeds, as in --seeds 1,2.")
        if seeds is not None and not 0 < len(set(seeds)) == len(seeds):
            raise BadInput("--seeds: name at least one seed, and each only once.")
        study, parts = read_study(source)
        names = self.all_parts = [part.name for part in parts]
        for name in only:
            if name not in names:
                raise BadInput(f"--part: the study has no part '{name}'. {suggest(name, names)}")
        grids = [(part, points(part)) for part in parts if not only or part.name in only]
        count = sum(len(grid) * len(seeds or part.settings.seeds or [1]) for part, grid in grids)
        if count > MAX_CELLS:
            raise BadInput(
                f"{study.place('')}: the study has {count:,} runs, past the limit of {MAX_CELLS:,}."
            )
        planned = [self._part(part, grid) for part, grid in grids]
        if device == "cuda" and all(cell.device != device for cell in self.cells.values()):
            raise BadInput("--device cuda: no learner of this study has a use for a GPU. Leave it out.")
        self.manifest = Manifest(
            name=study.name,
            description=study.settings.description,
            overrides=[f"{key}={value}" for key, value in self._fixed.items()],
            warnings=list(self._warnings),
            notes=list(self._notes),
            parts=planned,
        )

    def _part(self, part: Written, grid: list[Point]) -> Part:
        base, metrics = _base(part), part.settings.metrics
        self._figures, self._has_own_code = set(), False
        groups = [self._group(part, base, point) for point in grid]
        if any(group.baseline is not None for group in groups):
            self._figures.add("transfer")
        elif "transfer" in metrics.show:
            raise part.error("metrics.show", "transfer is measured against a baseline. Name one.")
        if self._has_own_code:  # which may note events of any kind
            self._figures |= {name for name in metrics.show if name.startswith("events.")}
        for name in metrics.show:
            if hint := why_no_figure(name, self._figures, self._has_own_code):
                raise part.error("metrics.show", f"no run can have a number called '{name}'. {hint}")
        description, levels = part.settings.description, sorted(metrics.levels)
        figures = metrics.full_level, metrics.best_return, metrics.show, metrics.agent, metrics.run_figures
        return Part(
            part.name,
            description,
            levels,
            metrics.times,
            *figures,
            groups,
            *_as_written(part),
            metrics.aggregate,
        )

    def _group(self, part: Written, layers: Layers, point: Point) -> Group:
        self._check_fixed(part, point)
        runs = {}
        try:
            for choice in point.choices.values():
                layers = _with(layers, part, choice.key, choice.overrides)
            fixed = [(key, value, "--set") for each in self._overrides for key, value in each.items()]
            layers = layers.changed(fixed, Path())
            scenario = resolve_anew(layers)
            watches = part.settings.metrics.watch or list(dict.fromkeys([*scenario.evaluation.watch, "each"]))
            # The IQM of success needs the collective's on each task.
            needed = dict.fromkeys([*watches, *["collective"] * (part.settings.metrics.aggregate == "iqm")])
            if missing := [watch for watch in needed if watch not in scenario.evaluation.watch]:
                watched = {"evaluation.watch": scenario.evaluation.watch + missing}
                layers = layers.overridden(watched, part.place("metrics.watch"), part.folder)
            for seed in self._seeds or part.settings.seeds or [scenario.seed]:
                place = "--seeds" if self._seeds else part.place("seeds")
                seeded = layers.overridden({"seed": seed}, place, part.folder)
                plan = make_plan(seeded, self._trials)
                runs[seed] = self._add(plan, seeded, slug(f"{point.label[:60]} seed{seed}"))
            if (agent := part.settings.metrics.agent) is not None:
                check_agents("metrics.agent", [agent], scenario)
            window = part.settings.metrics.window_in(scenario)
        except BadSetting as error:
            raise part.error(error.key, error.problem) from None
        except BadInput as error:
            raise BadInput(f"{error} This is in the runs of '{point.label}'.") from None
        self._figures |= _figure_names(plan, watches)
        self._has_own_code |= runs_own_code(plan.scenario)
        self._notes |= dict.fromkeys(f"In '{part.name}': {note}" for note in plan.notes)
        if window and window[0] >= seconds(plan.duration):
            self._warnings[
                f"In '{part.name}', metrics.window starts when some runs are planned to be over."
            ] = None
        arm = point.choices[ARM].value if ARM in point.choices else None
        values = {name: choice.value for name, choice in point.choices.items() if name != ARM}
        learner, instead = plan.fleet.name, overruled(point.choices)
        return Group(point.label, arm, values, instead, point.baseline, learner, window, watches, runs)

    def _check_fixed(self, part: Written, point: Point) -> None:
        """--set wins. That must not make a label untrue unnoticed."""
        for name, choice in point.choices.items():
            for key, _ in flat(choice.overrides):
                for fixed in self._fixed:
                    if not (f"{key}.".startswith(f"{fixed}.") or f"{fixed}.".startswith(f"{key}.")):
                        continue
                    if isinstance(part.settings.vary.get(name), list):
                        raise BadInput(
                            f"--set {fixed}: the study varies this ({part.place(f'vary.{name}')}), so its "
                            "runs would be labelled wrongly. Change the list there."
                        )
                    where = "arms" if name == ARM else f"vary.{name}"
                    self._warnings[f"--set {fixed} overrules what `{where}` sets in '{part.name}'."] = None

    def _device_for(self, plan: Plan) -> str:
        """A study's runs fill the cores already. Side by side they would crowd a GPU, so `auto` leaves it."""
        device = asked_for(plan.scenario, self._device)
        if device == "auto":
            return "cpu" if isinstance(plan.scenario.learner, MaskPPOSettings) else device
        return device if plan.learner_class.may_use_gpu else "cpu"

    def _definitions_of(self, plan: Plan) -> Definitions:
        """Runs that name the same code share one copy of it."""
        named = f"{code_references(plan.scenario)} {plan.scenario.tasks.model_dump_json()}"
        if named not in self._definitions:
            self._definitions[named] = gather(plan.scenario)[0]
        return self._definitions[named]

    def _add(self, plan: Plan, layers: Layers, name: str) -> str:
        settings, files = portable(plan.scenario)
        iteration = _REAL_ITERATION if plan.learner_class.learns else _STAND_IN_ITERATION
        cell = Cell(
            name=name,
            settings=json.dumps(settings),
            files={name: self._read(path) for name, path in files.items()},
            device=self._device_for(plan),
            makers=code_of(plan),
            definitions=self._definitions_of(plan),
            cost=_START + plan.iterations * iteration + plan.messages * _QUERY,
        )
        learning = json.dumps(
            [
                settings["learner"],
                settings["tasks"],
                plan.scenario.record.tensorboard,
                plan.scenario.agents.count,
                plan.scenario.iterations_per_agent,
                cell.inputs,
            ]
        )
        if learning not in self._engines:
            try:
                self._engines[learning] = self._engine_of(cell)
            except BadSetting as error:
                raise layers.locate(error) from None
        cell.makers |= self._engines[learning]
        self.cells.setdefault(key := cell.key, cell)
        return key


def _figure_names(plan: Plan, watches: Sequence[str]) -> set[str]:
    """Name the numbers in a run's row of results.csv: those of its summary, and those that `measure` adds."""
    kinds = [kind.__name__ for kind in plan.message_kinds]
    in_window = ["start_s", "end_s", "mean_training_return", "return_per_agent_time", "bytes_per_agent"]
    in_window += ["control_bytes_per_agent", *(f"icr.{watch}" for watch in watches)]
    in_window += [f"per_agent.{kind}" for kind in kinds]
    return {
        *figure_names(plan.scenario, kinds),
        *(f"window.{name}" for name in in_window),
        *(f"adversaries.{index}" for index in range(len(plan.adversaries))),
        *(f"events.{kind}" for kind in EVENT_KINDS),
        *(f"score.{watch}" for watch in watches),
        *("control_per_query", "first_slot_score", "window.training_score"),
        *["return_per_joule"] * plan.scenario.has_energy,
    }


def _base(part: Written) -> Layers:
    given = part.settings.scenario
    own = dict(given) if isinstance(given, dict) else {"extends": given}
    parent = own.pop("extends", None)
    try:
        layers = Layers() if parent is None else read_layers(str(parent), part.folder)
    except BadInput as error:
        raise part.error("scenario", str(error)) from None
    return _with(layers, part, "scenario", own)


def _with(layers: Layers, part: Written, section: str, settings: Mapping[str, Any]) -> Layers:
    changes = [(key, value, part.place(f"{section}.{key}")) for key, value in settings.items()]
    return layers.changed(changes, part.folder)


def _as_written(part: Written) -> tuple[str, dict[str, dict[str, str]]]:
    """Put the scenario, and the settings of each named choice, into words."""

    def words(settings: Mapping[str, Any]) -> str:
        text = "; ".join(f"{key}: {shown(value)}" for key, value in flat(settings))
        return text if len(text) <= _LONGEST_SETTINGS else f"{text[:_LONGEST_SETTINGS]}…"

    given, axes = part.settings.scenario, part.settings.vary | {ARM: part.settings.arms}
    choices = {
        axis: {name: words(settings) or "the scenario as it is" for name, settings in named.items()}
        for axis, named in axes.items()
        if isinstance(named, dict) and named
    }
    return given if isinstance(given, str) else words(given or {}) or "the defaults", choices
