"""A run says when most of its exchanges failed, and counts as traffic only what crossed a link."""

import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.plugins import Message, Protocol, Send

LIVE = pytest.param({"backend": "live", "speed": 20}, marks=pytest.mark.slow)
CUT = {"faults": [{"at": 0, "partition": [[0], [1], [2]]}]}


class WAVE(Message, frozen=True, tag=64):
    padding: bytes


class Waving(Protocol):
    messages = (WAVE,)
    uses_membership = False

    def slot_ended(self, now, task):
        return [Send(WAVE(bytes(5000)), [(self.standing.place.agent + 1) % 3])]


def averaging(kind, **keys):
    return {"protocol": {"kind": kind, "round": 1, **keys}, "protocol.queries_per_slot": None}


WAVING = {"protocol.kind": f"{__name__}:Waving", "protocol.queries_per_slot": None}
SMALL = {"learner.hidden": [8]}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (WAVING | CUT, ["Most WAVE", "12 of 12", "12 found the receiver down or out of reach"]),
        (WAVING | {"network.loss": 0.9}, ["Most WAVE", "random loss"]),
        (WAVING | {"network.bandwidth": "2 kbit/s"}, ["Most WAVE", "12 took longer than a slot of 10 s"]),
        (WAVING | {"network.bandwidth": "2 kbit/s", "until": "29 s"}, ["6 of 6", "by the run's end"]),
        (
            {"network.bandwidth": "1 Mbit/s", "protocol.transfer_timeout": "1 s"},
            ["Most requests", "2 of 2", "stopped waiting", "MTR 3.5"],
        ),
        (
            {"adversaries": {"agents": [2], "behaviour": "withhold"}, "protocol.transfer_timeout": "1 s"},
            ["Most requests", "no mask was sent back"],
        ),
        (
            averaging("fedavg") | {"faults": [{"at": 0, "crash": [3]}]},
            ["Most UPDATE", "12 found the receiver down"],
        ),
        (averaging("gossip_averaging") | {"network.bandwidth": "100 kbit/s"}, ["Most MODEL", "too slow"]),
    ],
)
def test_a_run_says_that_most_exchanges_failed_and_why(changes, words):
    summary = small.run(changes).summary
    assert all(word in summary["failures"][0] for word in words), summary["failures"]
    assert set(summary["failures"]) <= set(summary["warnings"])


@pytest.mark.parametrize(
    "changes",
    [
        {},
        WAVING,
        averaging("fedavg"),
        averaging("gossip_averaging"),
        {"network.query_drop": 0.9},
        {"faults": [{"at": "15 s", "crash": [2]}]},
    ],
)
def test_a_run_whose_exchanges_mostly_worked_reports_no_failure(changes):
    assert small.run(changes).summary["failures"] == []


def test_the_report_does_not_pass_off_late_messages_as_a_success(tmp_path):
    small.run(WAVING | {"network.bandwidth": "2 kbit/s"}, out=tmp_path / "run")
    page = (tmp_path / "run" / "report.html").read_text()
    assert "mostly failed" in page and "Most WAVE messages failed" in page


@pytest.mark.parametrize("driver", [{}, LIVE])
def test_a_refused_message_is_no_traffic(driver):
    result = l2.run(small.settings(), WAVING | CUT | SMALL, **driver)
    summary = result.summary
    assert summary["messages"]["WAVE"]["lost"] == 12 and summary["messages"]["WAVE"]["carried"] == 0
    assert summary["bytes_total"] == summary["control_messages"] == summary["busiest_node_bytes"] == 0
    assert not result.messages["bytes"].any() and not result.message_counts["bytes"].any()
    assert "Most WAVE" in summary["failures"][0]


@pytest.mark.parametrize("end", [{"faults": [{"at": "12.2 s", "crash": [0]}]}, {"until": "12.2 s"}])
def test_a_transfer_that_is_cut_short_counts_the_bytes_that_left(end):
    """Each of two masks begins at 10.2 s on a link of its own, and has 2 s at 125 kB/s."""
    result = small.run({"network.bandwidth": "1 Mbit/s"} | end)
    assert result.summary["bytes_masks"] == pytest.approx(2 * 250_000, rel=0.01)
    assert result.summary["bytes_total"] == result.links["bytes"].sum()


def test_a_message_that_still_waits_at_its_sender_when_the_run_ends_is_no_traffic():
    result = small.run({"network.transport": "tcp", "network.latency": "1 s", "until": "1 s"})
    assert result.summary["messages"]["IDQ"]["in_flight"] == 6
    assert result.summary["bytes_total"] == result.links["bytes"].sum() == 0


@pytest.mark.slow
def test_a_study_names_the_seed_of_a_warning_that_its_other_runs_lack(tmp_path):
    arms = {"cut": WAVING | CUT, "lossy": WAVING | {"network.loss": 0.8}}
    design = {"scenario": small.settings(), "seeds": [1, 2, 3], "arms": arms, "baseline": "cut"}
    study = l2.study(design, out=tmp_path / "study", workers=1)
    assert [text.split(":")[0] for text in study.warnings if "WAVE" in text] == ["cut", "lossy, seed 1"]
    assert "The baseline is “cut”." in (tmp_path / "study" / "report.html").read_text()
