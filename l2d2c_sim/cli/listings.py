"""What `check` and `list` print."""

from pathlib import Path

from l2d2c_sim.core.time import seconds
from l2d2c_sim.core.wording import counted, learner_label, readable_bytes, readable_seconds
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.plan.size import Size, machine_memory
from l2d2c_sim.plan.warnings import find_warnings, late_faults
from l2d2c_sim.scenario.bundled import bundled
from l2d2c_sim.scenario.documents import to_yaml
from l2d2c_sim.scenario.loading import settings_of

_HEADINGS = {"scenario": "Scenarios", "study": "Studies", "topology": "Topologies"}


def describe(plan: Plan) -> str:
    """Give the resolved scenario, with its size in comments, so that the whole is a scenario file."""
    scenario, layout = plan.scenario, plan.layout
    size = Size(plan)
    problem = size.problem(machine_memory())
    reason = f", because {plan.engine_reason}" if plan.engine_reason else ""
    links = counted(layout.link_count, "link")
    if plan.movement:
        links = f"a radio, with about {plan.mean_neighbours:,.1f} peers in range of each"
    remarks = [
        f"Learner: {learner_label({'learner': plan.fleet.name})}.",
        *([f"On a CPU the {plan.engine} engine trains it{reason}."] if plan.engine else []),
        f"{counted(scenario.agents.count, 'agent')} and {counted(scenario.tasks.total, 'task')}, "
        f"on {counted(layout.nodes, 'node')} and {links}.",
        f"{counted(plan.iterations, 'iteration')} and about {counted(plan.messages, 'message')} of the most "
        "frequent kind in "
        f"{readable_seconds(seconds(plan.duration))} of simulated time.",
        f"About {counted(size.events(), 'event')}, and about {readable_bytes(size.memory())} of memory.",
        *([f"Warning: {problem}"] if problem else []),
        *_masks(plan),
        *plan.notes,
        *late_faults(plan),
        *(f"Warning: {warning}" for warning in find_warnings(plan)),
    ]
    lines = [f"# {line}" for remark in remarks for line in remark.splitlines()]
    return "\n".join([to_yaml(settings_of(scenario)), *lines])


def _masks(plan: Plan) -> list[str]:
    if not plan.fleet.is_unlike:
        return [f"A mask has {readable_bytes(plan.mask_bytes)}."]
    return [
        f"Backbone {number} ({each['description']}): {counted(len(each['agents']), 'agent')}, and a mask has "
        f"{readable_bytes(each['mask_bytes'])}."
        for number, each in enumerate(plan.backbones())
    ]


def catalogue() -> str:
    sections = []
    for kind, heading in _HEADINGS.items():
        if files := bundled(kind):
            lines = (f"  {name:<16} {_first_comment(path)}" for name, path in files.items())
            sections.append("\n".join([f"{heading}:", *lines]))
    return "\n\n".join(sections)


def _first_comment(path: Path) -> str:
    return path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
