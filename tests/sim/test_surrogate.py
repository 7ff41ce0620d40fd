"""Fitting a surrogate, and drawing from a fit."""

import json

import pytest

import l2d2c_sim as l2
from l2d2c_sim.cli.main import main
from l2d2c_sim.scenario.bundled import BUNDLED_FIT

PAIR = {"agents.count": 2, "curriculum": {"order": [0], "slots": 2, "per_agent": None}}


def with_cells(tmp_path, *cells):
    fit = json.loads(BUNDLED_FIT.read_text())
    names = "origin", "position", "band", "following"
    fit |= {"edges": [0.5], "cells": [dict(zip(names, cell, strict=True), seen=1) for cell in cells]}
    (tmp_path / "fit.json").write_text(json.dumps(fit))
    return {"learner": {"kind": "surrogate", "fit": str(tmp_path / "fit.json")}}


def test_the_next_performance_depends_on_the_last_on_the_position_and_on_an_adoption(tmp_path):
    cells = [("new", 0, 0, [0.1]), ("own", 1, 0, [0.2]), ("own", 2, 0, [0.9]), ("own", 3, 1, [1.0])]
    cells += [("own", 0, 1, [0.7]), ("adopted", 1, 1, [0.95])]
    late = {"agents.per_agent": {0: {"start": 0}, 1: {"start": "30 s"}}}
    run = l2.run("quick", PAIR | late | with_cells(tmp_path, *cells))
    returns = run.training.groupby("agent")["mean_return"].agg(list)
    assert returns[0][:11] == [0.1, 0.2, 0.9, *[1.0] * 7, 0.7]
    assert returns[1][:2] == [0.1, 0.95]


def test_the_transitions_of_a_cell_are_equally_likely(tmp_path):
    fit = with_cells(tmp_path, ("new", 0, 0, [0.0, 0.0, 0.0, 1.0]))
    run = l2.run("drop100", fit | {"curriculum.slots": 20, "protocol.queries_per_slot": 0})
    assert run.summary["mean_training_return"] == pytest.approx(0.25, abs=0.025)


def test_a_fit_holds_what_real_learners_did_and_is_bound_to_their_settings(tmp_path):
    path, settings = tmp_path / "fit.json", {"learner.learning_rate": 3e-4, "curriculum.slots": 2}
    line = "fit quick --runs 1 --set learner.learning_rate=3e-4 curriculum.slots=2 --out"
    with pytest.raises(SystemExit, match="0"):
        main([*line.split(), str(path)])
    real = l2.run("quick", settings).training
    cells = json.loads(path.read_text())["cells"]
    fitted = sorted(value for cell in cells for value in cell["following"])
    assert fitted == pytest.approx(sorted(real["mean_return"]), abs=1e-4)
    assert sum(cell["seen"] for cell in cells if cell["position"] == 0) == 8

    surrogate = {"learner.kind": "surrogate", "learner.fit": str(path), "tasks.count": 40}
    assert l2.run("quick", settings | surrogate).summary["learner"] == "surrogate"
    with pytest.raises(l2.BadInput, match=r"learner\.learning_rate.*fitted with 0\.0003"):
        l2.run("quick", surrogate)


def test_a_file_that_is_no_fit_is_refused(tmp_path):
    (tmp_path / "fit.json").write_text('{"cells": 3}')
    with pytest.raises(l2.BadInput, match="not a fit"):
        l2.run("quick", {"learner": {"kind": "surrogate", "fit": str(tmp_path / "fit.json")}})


def test_a_fit_holds_for_a_copy_of_the_users_code_and_runs_none_itself(tmp_path, cli):
    (code := tmp_path / "mine.py").write_text(
        "import gymnasium, torch\n"
        "def pole(): return gymnasium.make('CartPole-v1')\n"
        "def body(space): return torch.nn.Linear(4, 3)\n"
    )
    (scenario := tmp_path / "pole.yaml").write_text(
        "tasks: {suite: gymnasium, envs: [mine:pole]}\n"
        "learner: {network: mine:body, epochs: 1}\n"
        "agents: {count: 1}\n"
        "curriculum: {slots: 1, steps_per_slot: 128}\n"
    )
    assert cli(f"fit {scenario} --runs 1 --out {tmp_path / 'fit.json'}")[0] == 0
    surrogate = {"learner.kind": "surrogate", "learner.fit": str(tmp_path / "fit.json")}
    first = l2.run(scenario, surrogate, out=tmp_path / "run")
    with pytest.raises(l2.BadInput, match="fitted with mine:body"):
        l2.run(scenario, surrogate | {"learner.network": None})
    code.unlink()
    assert l2.run(tmp_path / "run" / "scenario.yaml").training.equals(first.training)
