"""A pytest plug-in: each `test_*.yaml` is a test, and the `simulate` fixture runs scenarios from Python.

Pytest loads this wherever the package is installed, so the simulator is imported only when a test needs it.
"""

import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

import l2d2c_sim
from l2d2c_sim.core.errors import BadInput, ExpectationWarning
from l2d2c_sim.core.wording import broken_expectations, learner_label, printable

if TYPE_CHECKING:
    from l2d2c_sim.runs.result import Run


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("l2d2c-sim").addoption(
        "--update-pins", action="store_true", help="Rewrite the fingerprints that test_*.yaml files pin."
    )


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if (
        file_path.name.startswith("test_")
        and file_path.suffix.lower() in (".yaml", ".yml")
        and _is_scenario(file_path)
    ):
        return ScenarioFile.from_parent(parent, path=file_path)
    return None


def _is_scenario(path: Path) -> bool:
    """Other projects have such files too. Ours have a scenario's key at the top, even if they are broken."""
    from l2d2c_sim.scenario.documents import read_document
    from l2d2c_sim.scenario.schema import Scenario

    try:
        keys = set(read_document(path)[0])
    except BadInput:
        text = path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
        keys = set(re.findall(r"^(\w+) *:", text, re.MULTILINE))
    return not keys.isdisjoint({*Scenario.model_fields, "extends"})


@pytest.fixture
def simulate(request: pytest.FixtureRequest) -> Callable[..., "Run"]:
    """`l2d2c_sim.run` with paths relative to the test's file. What the run breaks fails the test."""

    def run(scenario: Any = None, overrides: Mapping[str, Any] | None = None, **options: Any) -> "Run":
        with chdir(request.path.parent):
            return _run_or_fail(scenario, overrides, **options)

    return run


class ScenarioFile(pytest.File):
    """A `test_*.yaml`, which holds one test."""

    def collect(self) -> Iterator[pytest.Item]:
        yield ScenarioTest.from_parent(self, name=self.path.stem)


class ScenarioTest(pytest.Item):
    """Runs a scenario, and fails on whatever it breaks."""

    def runtest(self) -> None:
        from l2d2c_sim.scenario.pins import own_pin, write_pin

        if self.config.getoption("update_pins") and own_pin(self.path):
            run = _run_or_fail(self.path, {"expect.fingerprint": None})
            write_pin(self.path, run.summary["fingerprint"])
        else:
            _run_or_fail(self.path, None)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, BadInput):
            return printable(f"error: {excinfo.value}")
        excinfo.traceback = excinfo.traceback.cut(path=__file__)
        return super().repr_failure(excinfo, style or "short")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def _run_or_fail(scenario: Any, overrides: Mapping[str, Any] | None, **options: Any) -> "Run":
    with warnings.catch_warnings(action="ignore", category=ExpectationWarning):
        run = l2d2c_sim.run(scenario, overrides, **options)
    if run.broken:
        remarks = [f"warning: {warning}" for warning in run.summary["warnings"]]
        lines = [broken_expectations(run.broken), *remarks, f"learner: {learner_label(run.summary)}"]
        pytest.fail(printable("\n".join(lines)), pytrace=False)
    return run
