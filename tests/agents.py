"""Agents as processes that a test starts, on loopback or in its own namespaces."""

import re
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from manual import blocks_of

from l2d2c_sim.live.journal import Refused, read_journal

_START = (
    "import time; from l2d2c_sim.cli.main import main;"
    "now = time.time_ns; time.time_ns = lambda: now() + {}; main()"
)


def eventually(condition, patience=60):
    deadline = time.monotonic() + patience
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def make_certificates(folder):
    """With the manual's own commands."""
    (script,) = blocks_of("live.md", "Security")
    subprocess.run(["sh", "-ec", script.code], cwd=folder, check=True, capture_output=True)


def tls_options(agent):
    return ["--cert", f"{agent}.pem", "--key", f"{agent}.key", "--ca", "ca.pem"]


class AgentProcess:
    """Runs `folder`/s.yaml."""

    def __init__(self, folder, agent, *options, prefix=(), clock_ahead_s=0):
        self.folder, self._errors = folder / f"agent{agent}", folder / f"agent{agent}.log"
        command = [*prefix, sys.executable, "-c", _START.format(clock_ahead_s * 10**9), "agent", "s.yaml"]
        with self._errors.open("w") as errors:
            self.process = subprocess.Popen(
                [*command, "--id", str(agent), "--out", self.folder, *options], cwd=folder, stderr=errors
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    @property
    def said(self):
        return self._errors.read_text()

    @property
    def port(self):
        eventually(lambda: "listens on" in self.said or self.process.poll() is not None, 180)
        assert "listens on" in self.said, self.said
        return int(re.search(r"listens on \S+:(\d+)", self.said)[1])

    def entries(self, *kinds):
        return [entry for _, entry in read_journal(self.folder)[0] if isinstance(entry, kinds)]

    def refusals(self):
        return sum((Counter(entry.counts) for entry in self.entries(Refused)), Counter())

    def megabytes(self, figure="VmRSS"):
        return (
            int(re.search(rf"{figure}:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1])
            / 1000
        )
