"""What the terminal says while a run goes, and how it counts."""

import ast
import re
from pathlib import Path

import pytest

import l2d2c_sim
from l2d2c_sim.cli import display


def estimates(times):
    """After each of a hundred equal steps."""
    left = display.TimeLeft()
    return [left.seconds(now, step / 100) for step, now in enumerate(times, 1)]


@pytest.mark.parametrize("before", [0, 3])
def test_a_compilation_is_no_part_of_the_time_left(before):
    times = [step * 0.5 + 30 * (step > before) for step in range(1, 101)]
    found = estimates(times)
    assert found[: before + 4] == [None] * (before + 4)
    assert found[before + 4 :] == pytest.approx([times[-1] - now for now in times[before + 4 :]])


def test_a_quick_replay_is_soon_forgotten():
    times = [step / 100 if step <= 50 else step - 50 for step in range(1, 101)]
    assert estimates(times)[59] == pytest.approx(40)


def test_a_log_gets_no_time_left_before_there_is_a_pace(monkeypatch, capsys):
    clock = iter([0, 35, 55, 65])
    monkeypatch.setattr(display.time, "monotonic", lambda: next(clock))
    with display.progress_bar("job", quiet=False) as show:
        for part in 0.01, 0.21, 0.31:
            show(part)
    assert capsys.readouterr().err.splitlines() == ["job: 1%", "job: 31%, about 69 s left"]


def test_one_of_a_thing_is_singular(cli):
    one = "--set agents.count=1 tasks.count=1 curriculum.slots=1 agents.per_agent=null"
    said = "".join(text for line in (f"s.yaml {one}", f"check s.yaml {one}") for text in cli(line)[1:])
    assert "1 agent, 1 iteration" in said
    assert not re.findall(r"\b1 [a-z]{3,}s\b", said)


def test_no_message_puts_a_bare_count_before_a_plural():
    """Those about a limit are of many."""
    plural = re.compile(r" (agent|task|seed|node|link|iteration|slot|hub|row|contact|cell|fault)s\b")
    bare = [
        f"{path.name}:{text.lineno}"
        for path in Path(l2d2c_sim.__file__).parent.rglob("*.py")
        if "report" not in path.parts[-3:]
        for text in ast.walk(ast.parse(path.read_text()))
        if isinstance(text, ast.JoinedStr) and not re.search("limit|MAX_", ast.unparse(text))
        for part in text.values[1:]
        if isinstance(part, ast.Constant) and plural.match(part.value)
    ]
    assert bare == []
