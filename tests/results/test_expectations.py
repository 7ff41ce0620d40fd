import subprocess
import sys
from pathlib import Path

import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.agent.agent import Agent
from l2d2c_sim.agent.standing import Standing
from l2d2c_sim.core.errors import ExpectationWarning
from l2d2c_sim.core.jobs import Handle, Mask
from l2d2c_sim.plugins import L2D2C
from l2d2c_sim.sim.hosts import Hosts
from l2d2c_sim.sim.transport import Transport

pytest_plugins = ["pytester"]


def broken(changes=None, **shape):
    with pytest.warns(ExpectationWarning):
        return {each["name"]: each for each in l2.run(small.settings(**shape), changes).broken}


def test_a_broken_expectation_exits_1_and_shows_both_sides(cli):
    status, out, _ = cli(["s.yaml", "--set", "expect={messages.MTR.sent: {max: 1}, final_icr: 0.9}"])
    assert status == 1
    assert out.endswith("broken: messages.MTR.sent\n  expected: at most 1\n  actual:   2\n")


@pytest.mark.parametrize(
    ("event", "actual"),
    [
        ({"adopt": {"agent": 1}, "before": "19 s"}, "0; 1 outside that time (at 20 s)"),
        ({"adopt": {"performance": {"max": 0.5}}}, "0"),
        ({"message": {"kind": "mr", "from": 2}, "count": 0}, "1 (at 10.2 s)"),
    ],
)
def test_events_that_must_or_must_not_happen(event, actual):
    assert broken({"expect.events": [event]})["events.0"]["actual"] == actual


@pytest.mark.parametrize(
    ("expect", "message"),
    [
        ({"final_irc": 1}, "no such figure. Did you mean 'final_icr'"),
        ({"icr.2": 1}, "no such figure"),
        ({"adoptions": {"min": 3, "max": 2}}, "min is above max"),
        ({"events": [{"adopts": {}}]}, "Did you mean 'adopt'"),
        ({"events": [{"crash": {"task": 0}, "count": 0}]}, "has none"),
        ({"events": [{"message": {"kind": "MRT"}}]}, "no message is called 'MRT'"),
        ({"events": [{"adopt": {"agent": 3}}]}, "there is no agent 3"),
    ],
)
def test_an_expectation_that_could_never_be_tested_is_bad_input(expect, message):
    with pytest.raises(l2.BadInput, match=message):
        small.plan({"expect": expect})


def test_a_pin_from_another_model_version_is_outdated():
    assert "outdated" in broken({"expect.fingerprint": "v0-abc"})["fingerprint"]["actual"]


def test_updating_a_pin_changes_no_other_byte(cli, tmp_path):
    text = "\ufeff# why\r\nextends: s.yaml\r\nexpect:\r\n  fingerprint: 'PIN'  # PIN it\r\n".encode()
    (tmp_path / "p.yaml").write_bytes(text)
    assert [cli(line)[0] for line in ("p.yaml", "p.yaml --update-pins", "p.yaml")] == [1, 0, 0]
    pin = small.run().summary["fingerprint"].encode()
    assert (tmp_path / "p.yaml").read_bytes() == text.replace(b"PIN", pin, 1)


def test_each_invariant_can_break(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Standing, "beats", lambda self, theirs, own, task: theirs > own)
        assert [*broken(script={0: {0: [0.5]}, 1: {0: [0.52]}})] == ["invariant.margin"]
    with monkeypatch.context() as patch:
        forged = Mask(Handle(0, 0), 0.99, 0.99)
        patch.setattr(L2D2C, "serve", lambda *_: forged)
        assert [*broken()] == ["invariant.provenance"]
    with monkeypatch.context() as patch:
        patch.setattr(Hosts, "halt", lambda *_, graceful: None)
        assert "invariant.silence" in broken({"faults": [{"at": "5 s", "crash": [1]}]})
    with monkeypatch.context() as patch:
        patch.setattr(Transport, "lost", lambda *_: None)
        assert [*broken({"network.loss": 0.5})] == ["invariant.conservation"]
    with monkeypatch.context() as patch:
        start = Agent.start
        patch.setattr(Agent, "start", lambda self, now: self._memory.masks.clear() or start(self, now))
        assert "invariant.memory" in broken({"faults": [{"at": "15 s", "crash": [0], "for": "1 s"}]})


def test_pytest_collects_scenarios_and_reports_what_they_break(pytester):
    base = "extends: explore\n"
    pytester.makefile(
        ".yaml",
        test_good=base,
        test_bad=base + "expect: {adoptions: 0}",
        test_typo=base + "sed: 1",
        other=base,
    )
    result = pytester.runpytest_inprocess("-p", "no:cacheprovider")
    result.assert_outcomes(passed=1, failed=2)
    result.stdout.fnmatch_lines(["broken: adoptions", "*test_typo.yaml*2: sed: unknown key*"])


@pytest.mark.slow
def test_the_protocol_tests_need_neither_torch_nor_numba():
    program = (
        "import pytest, sys;"
        "sys.exit(pytest.main(['-q', sys.argv[1]]) or 'torch' in sys.modules or 'numba' in sys.modules)"
    )
    folder = Path(__file__).parents[1] / "methods" / "l2d2c"
    assert subprocess.run([sys.executable, "-c", program, folder], capture_output=True).returncode == 0
