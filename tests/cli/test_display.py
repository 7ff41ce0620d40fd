"""What the terminal says while a run goes, and how it counts."""

import ast
import re
import sys
from pathlib import Path
from queue import SimpleQueue
from types import SimpleNamespace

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


def test_a_log_gets_lines_while_the_run_reports_nothing(monkeypatch):
    lines = SimpleQueue()
    monkeypatch.setattr(display, "LOG_WAITS_S", (0.001,))
    monkeypatch.setattr(sys, "stderr", SimpleNamespace(write=lines.put, flush=bool, isatty=bool))

    def next_line(ending):
        return next(line for line in iter(lambda: lines.get(timeout=60), None) if ending in line)

    with display.progress_bar("job", quiet=False) as show:
        assert next_line("job").endswith("starting (a first run may compile)")
        show(0.21)
        for _ in range(2):
            assert re.fullmatch(r"job, after \d+ s: 21%", next_line("%"))
        show(1)
        next_line("100%, saving")


def test_a_resumed_run_tells_its_log_how_far_it_is(cli, monkeypatch):
    assert cli("s.yaml --out run")[0] == 0
    Path("run/summary.json").unlink()
    monkeypatch.setattr(display, "LOG_WAITS_S", (0.001,))
    assert re.search(r"s \(scripted\), after \d+ s: \d+%", cli("s.yaml --out run --resume")[2])
    assert cli("s.yaml --out quiet --quiet")[2] == ""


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
