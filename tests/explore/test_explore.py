import pytest

from l2d2c_sim.agent.membership import MembershipProtocol
from l2d2c_sim.plugins import L2D2C
from l2d2c_sim.scenario.documents import read_document


@pytest.mark.parametrize("discovery", ["broadcast", "hub", "gossip", "neighbours"])
def test_the_real_protocol_passes(cli, tmp_path, discovery):
    often = "protocol.report_interval=15s" * (discovery == "hub")
    status, out, _ = cli(f"explore explore --schedules 15 --set protocol.discovery={discovery} {often}")
    assert (status, "Tried 15 schedules" in out) == (0, True)
    assert ("15 of them went on long enough" in out) == (discovery in ("broadcast", "hub"))
    assert not list(tmp_path.glob("*failure*"))


@pytest.mark.slow
def test_a_request_that_never_expires_is_found_and_shrunk_to_a_file_that_fails_alone(
    cli, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(L2D2C, "_expire", lambda *_: [])
        status, out, _ = cli("explore explore")
        assert (status, "broken: liveness" in out) == (1, True)
        assert cli("explore-failure.yaml")[0] == 1
    case, _ = read_document(tmp_path / "explore-failure.yaml")
    assert (case["agents"]["count"], len(case["faults"]), "until" in case) == (2, 1, True)
    assert cli("explore-failure.yaml")[0] == 0
    assert "the file exists" in cli("explore explore")[2]


def test_an_error_in_the_protocol_is_a_failure(cli, monkeypatch):
    monkeypatch.setattr(MembershipProtocol, "on_bye", lambda *_: 1 / 0)
    assert "broken: error.ZeroDivisionError" in cli("explore s.yaml")[1]


@pytest.mark.slow
def test_an_expectation_is_shrunk_only_as_far_as_the_faults_are_to_blame(cli, tmp_path):
    (tmp_path / "net.csv").write_text("source,target\na,b\nb,c\n")
    line = "explore s.yaml --out f.yaml --set expect.adoptions.min=2 expect.fingerprint=x"
    line += " network.topology=net.csv"
    assert "broken: adoptions" in cli(line)[1]
    assert "file: net.csv" in (tmp_path / "f.yaml").read_text()
    assert [cli(line)[0] for line in ("f.yaml", "f.yaml --set faults=[]")] == [1, 0]


def test_a_budget_ends_the_search_and_needs_a_unit(cli):
    assert "Tried 1 schedule " in cli("explore explore --budget 1ns")[1]
    assert cli("explore explore --budget 5")[0] == 2
