"""Which files the pytest plug-in takes for its own."""

import subprocess
import sys


def test_only_a_file_with_a_scenarios_key_is_claimed_even_a_broken_one(tmp_path):
    files = {
        "ours": "extends: quick",
        "flow": '{"seed": 1}',
        "broken": "agents: {count: [",
        "theirs": "test_name: login\nstages:\n  - seed: 1",
        "list": "- tasks: []",
        "documents": "name: a\n---\nname: !custom b",
        "empty": "",
    }
    for name, text in files.items():
        (tmp_path / f"test_{name}.yaml").write_text(text)
    command = [sys.executable, "-m", "pytest", "-p", "l2d2c_sim.testing.plugin", "--collect-only", "-q"]
    listed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert {name for name in files if f"test_{name}.yaml" in listed} == {"ours", "flow", "broken"}
