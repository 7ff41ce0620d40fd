"""Plants protocol bugs in a copy of the package, one at a time, and sees what finds each.

The pinned fingerprint is left out, because it would notice any change at all.

It gave these results. The tests are this project's own scenario tests.

    Planted bug                                   Tests that fail   Found broken   Agents, faults when shrunk
    The margin is ignored                         3                 margin         2, 0
    The margin is not checked again at adoption   1                 margin         2, 0
    A provider overstates its performance         27                provenance     2, 0
    A restart loses masks                         2                 memory         1, 1
    An asker is served only once                  1                 liveness       2, 0
    A request never expires                       3                 liveness       2, 1
    A peer is never probed again                  1                 liveness       2, 1
    A leaf stays with a dead hub                  2                 liveness       3, 1
    A hub's claims never expire                   1                 liveness       4, 1
    The worst offer is chosen                     6                 nothing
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
EXCHANGE = "methods/l2d2c/protocol.py"
HUBS = ["--set", "protocol.discovery=hub", "protocol.report_interval=15s"]

# Name, whether it breaks safety or liveness, file, the right code, the wrong code, and options for explore.
BUGS = [
    ("margin ignored", True, "agent/standing.py", "self._margin * abs(theirs - floor)", "0", []),
    (
        "worst responder chosen",
        False,
        EXCHANGE,
        "[max(offers",
        "[min(offers",
        [],
    ),
    ("MR never expires", True, EXCHANGE, ".get(offer.provider) != offer.query:", " or True:", []),
    ("peer never re-probed", True, "agent/membership.py", "if self._probing or not", "if True or not", []),
    (
        "stale directory",
        True,
        "agent/hubs.py",
        "CLAIM_LIFE_IN_REPORTS * settings",
        "1000 * settings",
        HUBS,
    ),
    (
        "margin not checked again",
        True,
        EXCHANGE,
        "return self.standing.beats(mask.performance, self.standing.claim(task), task)",
        "return True",
        [],
    ),
    (
        "asker served only once",
        True,
        EXCHANGE,
        "self._serving.discard((receiver, message.task))",
        "pass",
        [],
    ),
    (
        "restart loses masks",
        True,
        "agent/agent.py",
        'self._tell("start", now)',
        '(self._memory.masks.clear() or self._tell("start", now))',
        [],
    ),
    (
        "performance overstated",
        True,
        EXCHANGE,
        "request.task, mask), [asker]",
        "request.task, Mask(mask.handle, mask.performance + 0.01, mask.payload)), [asker]",
        [],
    ),
    (
        "leaf stays with a dead hub",
        True,
        "agent/hubs.py",
        "if hub == self._hub:",
        "if True:",
        HUBS,
    ),
]


def try_bug(
    folder: Path, name: str, is_grave: bool, file: str, right: str, wrong: str, options: list
) -> bool:
    for part in "l2d2c_sim", "scenarios", "topologies", "tests/methods/l2d2c":
        shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
    source = folder / "l2d2c_sim" / file
    assert source.read_text().count(right) == 1, f"{name}: the code has changed"
    source.write_text(source.read_text().replace(right, wrong))

    def python(*arguments: str) -> subprocess.CompletedProcess:
        environment = os.environ | {"PYTHONPATH": str(folder)}
        command = [sys.executable, "-m", *arguments]
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)

    scenarios = [
        str(path) for path in folder.glob("tests/methods/l2d2c/test_*.yaml") if path.stem != "test_pinned"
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
