"""The entry point: it picks the command, and turns what went wrong into a message and an exit status."""

import os
import sys
from collections.abc import Sequence

from l2d2c_sim.cli.app import app, command_names
from l2d2c_sim.cli.display import plain_output
from l2d2c_sim.core.errors import BadInput, RunFailed

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130

_OWN_OPTIONS = ("--help", "-h", "--version")


@plain_output()
def main(arguments: Sequence[str] | None = None) -> None:
    try:
        app(spelt_out(sys.argv[1:] if arguments is None else arguments), prog_name="l2d2c-sim")
    except BadInput as error:
        _leave(f"error: {error}", BAD_INPUT)
    except (OSError, RunFailed) as error:
        _leave(f"failed: {error}", FAILED)
    except MemoryError:
        _leave("failed: the memory ran out. Free some, or use fewer agents, tasks or --workers.", FAILED)
    except KeyboardInterrupt:
        _interrupt()
    except SystemExit as leaving:
        if leaving.code == INTERRUPTED:  # Typer's answer to Ctrl-C
            _interrupt()
        raise


def spelt_out(arguments: Sequence[str]) -> list[str]:
    """Supply `run` before a bare scenario, and `--set` before each further KEY=VALUE."""
    spelt = ["run"] if arguments and arguments[0] not in (*command_names(), *_OWN_OPTIONS) else []
    for argument in arguments:
        follows_setting = spelt[-2:-1] == ["--set"] or (spelt and spelt[-1].startswith("--set="))
        if follows_setting and "=" in argument and not argument.startswith("-"):
            spelt.append("--set")
        spelt.append(argument)
    return spelt


def _interrupt() -> None:
    """Python would first wait for the learner's threads, which may be compiling."""
    print("interrupted", file=sys.stderr, flush=True)
    sys.stdout.flush()
    os._exit(INTERRUPTED)


def _leave(message: str, status: int) -> None:
    print(message, file=sys.stderr)
    sys.exit(status)
