import importlib
import os

import pytest
import small
from manual import save_examples

import l2d2c_sim as l2


@pytest.mark.slow
def test_an_edit_to_a_plug_in_breaks_its_pin_and_outdates_only_its_own_runs(cli, tmp_path):
    save_examples("tutorial.md", tmp_path)

    def study():
        return cli("study against_broadcast.yaml --out s --resume --seeds 1 --set curriculum.slots=2")[2]

    assert cli("test_tips.yaml --update-pins")[0] == 0
    assert "3 to run" in study()
    assert "0 to run" in study()
    with (tmp_path / "tips.py").open("a") as source:
        source.write("\nTips.slot_ended = Discovery.slot_ended\n")
    assert "1 to run, 2 finished" in study()
    assert cli("test_tips.yaml")[0] == 1


def test_the_example_learner_runs_with_its_setting_and_is_saved_with_the_run(cli, tmp_path):
    save_examples("plugins.md", tmp_path)
    assert cli("quick --set learner.kind=climber:Climber learner.pace=20% --out a")[0] == 0
    (tmp_path / "climber.py").unlink()
    assert cli("a/scenario.yaml --out b")[0] == 0
    run = l2.load("a")
    assert not l2.diff(run, "b")
    assert run.summary["learner"] == "climber:Climber"
    assert run.training.query("iteration == 0")["mean_return"].tolist() == [0.2] * 4
    assert run.summary["bytes_masks"] < 100 * run.summary["messages"]["MTR"]["sent"]


def test_an_entry_point_names_a_plug_in(tmp_path, monkeypatch):
    (tmp_path / "lone_plugin.py").write_text(
        "from l2d2c_sim.plugins import Discovery\n"
        "class Lone(Discovery):\n    def targets(self, query): return []\n"
    )
    (about := tmp_path / "lone-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: lone\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[l2d2c_sim.discovery]\nlone = lone_plugin:Lone\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert small.run({"protocol.discovery": "lone"}).summary["control_messages"] == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("protocol.discovery=tips:Tips protocol.audience=0", "protocol.audience: this must be at least 1"),
        ("protocol.discovery=tips:Tips protocol.audiance=2", "Did you mean 'audience'"),
        ("protocol.audience=2", "unknown key"),
        ("protocol.discovery=tips:Tip", "defines no 'Tip'"),
        ("protocol.discovery=tops:Tips", "there is no module 'tops'"),
        ("protocol.discovery=tips:Draws", "must be a subclass"),
    ],
)
def test_a_plug_in_that_does_not_fit_is_bad_input(cli, tmp_path, settings, message):
    save_examples("tutorial.md", tmp_path)
    status, _, err = cli(f"check s.yaml --set {settings}")
    assert (status, message in err) == (2, True)


def test_a_class_from_a_folder_without_an_init_file_is_not_imported_again(tmp_path, monkeypatch):
    (tmp_path / "my_lab").mkdir()
    (source := tmp_path / "my_lab" / "counting.py").write_text(
        "from l2d2c_sim.plugins import L2D2C\n"
        "asked = []\n"
        "class Counting(L2D2C):\n"
        "    def choose(self, now, task, offers):\n"
        "        asked.append(task)\n"
        "        return super().choose(now, task, offers)\n"
    )
    os.utime(source, (0, 0))  # as if it had been written before this process began
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("my_lab.counting")
    small.run({"protocol.kind": module.Counting})
    assert module.asked
