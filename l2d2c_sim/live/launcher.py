"""Starting a live run's supervisor, and making sure that nothing outlives the run."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.core.threads import ONE_THREAD

_GRACE_S = 3
# The supervisor forks the agents, which a pool of threads would not survive.
_FORK_SAFE = ONE_THREAD | {"NUMBA_THREADING_LAYER": "forksafe"}


class Ending(NamedTuple):
    """The scenario time at which the timers stopped, and whether Ctrl-C stopped them."""

    time: int
    was_interrupted: bool = False


def launch(
    scratch: Path, device: str, cores: int, speed: float, progress: Callable[[float], None] | None
) -> Ending:
    """Run the scenario in `scratch`, where each agent gets a folder."""
    ours, theirs = Pipe()
    arguments = theirs.fileno(), scratch, device, cores, speed
    supervisor = subprocess.Popen(
        [sys.executable, "-P", "-m", "l2d2c_sim.live.supervisor", *map(str, arguments)],
        stdin=subprocess.DEVNULL,
        pass_fds=[theirs.fileno()],
        env=os.environ | _FORK_SAFE | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        start_new_session=True,  # Ctrl-C is for the launcher, which then ends them all
    )
    theirs.close()
    has_begun = False

    def advance(part: float) -> None:
        nonlocal has_begun
        has_begun = True
        if progress:
            progress(part)

    try:
        try:
            return Ending(_await_end(ours, advance))
        except KeyboardInterrupt:
            if not has_begun:
                raise
            with suppress(ConnectionError):  # The run has just ended by itself.
                ours.send("stop")
            return Ending(_await_end(ours, None), was_interrupted=True)
    except EOFError:
        raise RunFailed("the process that supervises the agents has died.") from None
    finally:
        ours.close()
        with suppress(subprocess.TimeoutExpired):
            supervisor.wait(_GRACE_S)
        if supervisor.returncode is None:
            os.killpg(supervisor.pid, signal.SIGKILL)
            supervisor.wait()


def _await_end(supervisor: Connection, progress: Callable[[float], None] | None) -> int:
    while True:
        kind, detail = supervisor.recv()
        if kind == "done":
            return int(detail)
        if kind == "failed":
            raise RunFailed(detail)
        if progress:
            progress(detail)
