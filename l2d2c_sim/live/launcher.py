"""Starting a live run's supervisor, and making sure that nothing outlives the run."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path

from l2d2c_sim.core.errors import RunFailed

_GRACE_S = 3
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def launch(
    scratch: Path, device: str, cores: int, speed: float, progress: Callable[[float], None] | None
) -> int:
    """Run the scenario in `scratch`, where each agent gets a folder. Gives when timers stopped."""
    ours, theirs = Pipe()
    arguments = theirs.fileno(), scratch, device, cores, speed
    supervisor = subprocess.Popen(
        [sys.executable, "-P", "-m", "l2d2c_sim.live.supervisor", *map(str, arguments)],
        stdin=subprocess.DEVNULL,
        pass_fds=[theirs.fileno()],
        env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        start_new_session=True,  # Ctrl-C is for the launcher, which then ends them all
    )
    theirs.close()
    try:
        while True:
            kind, detail = ours.recv()
            if kind == "done":
                return int(detail)
            if kind == "failed":
                raise RunFailed(detail)
            if progress:
                progress(detail)
    except EOFError:
        raise RunFailed("the process that supervises the agents has died.") from None
    finally:
        ours.close()
        with suppress(subprocess.TimeoutExpired):
            supervisor.wait(_GRACE_S)
        if supervisor.returncode is None:
            os.killpg(supervisor.pid, signal.SIGKILL)
            supervisor.wait()
