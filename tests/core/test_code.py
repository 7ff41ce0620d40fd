"""Which code a process is known to have run."""

import os
import subprocess
import sys
from ast import literal_eval

import pytest

from l2d2c_sim.core.code import changed, code_now, code_that_ran


@pytest.fixture
def ran(tmp_path, monkeypatch):
    """Runs a program in a new process, and gives its checksums."""
    for name in "envs/__init__.py", "envs/maze.py", "envs/unused.py", "elsewhere/hidden.py":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("SIZE = 1")
    monkeypatch.syspath_prepend(tmp_path)

    def ran(program):
        lines = f"import sys, time, l2d2c_sim.core.code as c; {program}; print(c.code_that_ran())"
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        environment |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(tmp_path / "bytecode")}
        return literal_eval(
            subprocess.check_output([sys.executable, "-c", lines], cwd=tmp_path, env=environment, text=True)
        )

    return ran


def test_an_edit_is_seen_in_what_was_imported_and_nowhere_else(ran, tmp_path):
    code = ran("import simpy, envs.maze; sys.path.append('elsewhere'); import hidden")
    assert ("simpy" in code, "json" in code, changed(code, code_now(code))) == (True, False, [])
    for name in "envs/maze.py", "envs/unused.py", "elsewhere/hidden.py":
        (tmp_path / name).write_text("SIZE = 2")
    assert changed(code, code_now(code)) == ["envs.maze", str(tmp_path / "elsewhere/hidden.py")]
    (tmp_path / "envs/__init__.py").unlink()
    assert "envs" in changed(code, code_now(code))


def test_an_edit_before_the_import_is_what_ran(ran):
    edit = "time.sleep(0.05); open('envs/maze.py', 'w').write('SIZE = 2'); time.sleep(0.05)"
    code = ran(f"{edit}; import envs.maze; c.note_start_of_run()")
    assert ("envs.maze" in code, changed(code, code_now(code))) == (True, [])


@pytest.mark.parametrize("program", ["{start}; {edit}", "{edit}; time.sleep(0.05); {start}"])
def test_an_edit_after_the_import_is_not_taken_for_what_ran(ran, program):
    edit = "time.sleep(0.05); open('envs/maze.py', 'w').write('SIZE = 2')"
    code = ran("import envs.maze; " + program.format(start="c.note_start_of_run()", edit=edit))
    assert changed(code, code_now(code)) == ["envs.maze"]


def test_an_installed_module_is_named_by_its_package_and_never_by_a_path():
    import scipy.stats  # noqa: F401 (it registers some of its modules under other names)

    assert "scipy" in code_that_ran()
    assert not [name for name in code_that_ran() if "site-packages" in name]
