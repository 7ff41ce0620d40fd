"""What the watched agents knew at the end of each slot, and the forgetting and transfer that follow."""

from l2d2c_sim.report.page.parts import MISSING, Strong, Table
from l2d2c_sim.report.run.facts import RunFacts, spread

MAX_ROWS = 20
MAX_TASKS = 16


def lifelong_tables(facts: RunFacts) -> list[Table]:
    """They are left out where no watched agent has met two tasks."""
    rows = [
        [facts.agent_name(int(agent)), *(MISSING if x is None else f"{x:z,.3f}" for x in figures.values())]
        for agent, figures in facts.summary["lifelong"].items()
        if figures["forgetting"] is not None
    ]
    if not rows:
        return []
    header = ["Agent", "Forgetting", "Backward transfer", "Zero-shot forward transfer"]
    caption = (
        "Each is a mean over tasks. A dash means that the agent had no policy for a task before meeting it."
    )
    caption += f" The first {MAX_ROWS} of {len(rows):,} agents are shown." * (len(rows) > MAX_ROWS)
    return [Table("Forgetting and transfer", header, rows[:MAX_ROWS], caption), *_slot_table(facts)]


def _slot_table(facts: RunFacts) -> list[Table]:
    agent = next(each for each in (facts.wanted.get("agent"), *facts.watched) if each in facts.watched)
    columns = ["slot", "trained_task", "task", "mean_return", "has_policy"]
    cells = facts.rows("slots", columns, ("agent", "==", agent), ("task", "<", MAX_TASKS))
    if cells.empty:  # releases before 0.3 kept no such table
        return []
    slots = list(cells.drop_duplicates(["slot", "task"], keep="last").groupby(["slot", "trained_task"]))
    rows, form = [], "{:z.2f}" if cells["mean_return"].abs().max() < 100 else "{:z,.0f}"
    for (slot, trained), own in (slots[at] for at in spread(len(slots), MAX_ROWS)):
        texts = own["mean_return"].map(form.format).where(own["has_policy"], MISSING)
        marked = (Strong(text) if task == trained else text for task, text in enumerate(texts))
        rows.append([str(slot), str(trained), *marked])
    tasks = facts.summary["tasks"]
    caption = (
        "A numbered column is a task. The one that was just trained is bold, and a dash means that the agent "
        "had no policy for it."
    )
    caption += f" An even sample of the {len(slots):,} slots is shown." * (len(slots) > MAX_ROWS)
    caption += f" The first {MAX_TASKS} of {tasks:,} tasks are shown." * (tasks > MAX_TASKS)
    header = ["Slot", "Trained", *map(str, range(min(tasks, MAX_TASKS)))]
    title = f"Returns of agent {agent} at the end of each slot"
    return [Table(title, header, rows, caption, text_columns=2, source="slots.parquet")]
