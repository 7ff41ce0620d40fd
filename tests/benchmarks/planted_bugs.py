"""Plants protocol bugs in a copy of the package, one at a time, and sees what finds each.

The pinned fingerprint is left out, because it would notice any change at all.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
HUBS = ["--set", "protocol.discovery=hub", "protocol.report_interval=15s"]

# Name, whether it breaks safety or liveness, file, the right code, the wrong code, and options for explore.
BUGS = [
    ("margin ignored", True, "protocol/standing.py", "self.place.settings.margin * abs(theirs)", "0", []),
    (
        "worst responder chosen",
        False,
        "protocol/exchange.py",
        "best.provider) > (best",
        "best.provider) < (best",
        [],
    ),
    ("MR never expires", True, "protocol/exchange.py", "request.number != number:", "True:", []),
    ("peer never re-probed", True, "protocol/presence.py", "if self._probing or not", "if True or not", []),
    (
        "stale directory",
        True,
        "protocol/hub.py",
        "CLAIM_LIFE_IN_REPORTS * standing",
        "1000 * standing",
        HUBS,
    ),
    (
        "margin not checked again",
        True,
        "agent/agent.py",
        "self._standing.beats(mask.performance, own)",
        "True",
        [],
    ),
    (
        "asker served only once",
        True,
        "protocol/exchange.py",
        "self._serving.discard((asker, task))",
        "pass",
        [],
    ),
    (
        "restart loses masks",
        True,
        "agent/agent.py",
        "actions = self._peer.start(now)",
        "actions = self._memory.masks.clear() or self._peer.start(now)",
        [],
    ),
    (
        "performance overstated",
        True,
        "protocol/exchange.py",
        "request.task, mask), [asker]",
        "request.task, Mask(mask.handle, mask.performance + 0.01, mask.payload)), [asker]",
        [],
    ),
    (
        "leaf stays with a dead hub",
        True,
        "protocol/hub_discovery.py",
        "if hub == self._hub:",
        "if True:",
        HUBS,
    ),
]


def try_bug(
    folder: Path, name: str, is_grave: bool, file: str, right: str, wrong: str, options: list
) -> bool:
    for part in "l2d2c_sim", "scenarios", "topologies", "tests/protocol":
        shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
    source = folder / "l2d2c_sim" / file
    assert source.read_text().count(right) == 1, f"{name}: the code has changed"
    source.write_text(source.read_text().replace(right, wrong))

    def python(*arguments: str) -> subprocess.CompletedProcess:
        environment = os.environ | {"PYTHONPATH": str(folder)}
        command = [sys.executable, "-m", *arguments]
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)

    scenarios = [
        str(path) for path in folder.glob("tests/protocol/test_*.yaml") if path.stem != "test_pinned"
    ]
    failed = python("pytest", "-q", *scenarios).stdout.count("\nFAILED")
    began = time.monotonic()
    explored = python("l2d2c_sim", "explore", "explore", "--quiet", *options).stdout
    took = time.monotonic() - began
    found = re.search(r"Shrunk to (\d+) agents?, (\d+) fault.*broken: (\S+)", explored, re.DOTALL)
    story = f"{found[3]}, {found[1]} agents, {found[2]} faults" if found else "nothing"
    print(f"{name:28} {failed:2} tests fail; explore in {took:4.1f} s: {story}", flush=True)
    if not found:
        return failed > 0 and not is_grave
    fails_alone = python("l2d2c_sim", "explore-failure.yaml").returncode == 1
    return failed > 0 and fails_alone and took < 60 and int(found[1]) <= 4 and int(found[2]) <= 3


missed = []
for bug in BUGS:
    with tempfile.TemporaryDirectory() as scratch:
        if not try_bug(Path(scratch), *bug):
            missed.append(bug[0])
sys.exit(f"missed: {', '.join(missed)}" if missed else 0)
