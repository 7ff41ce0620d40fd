"""All commands under one name. Each imports what it needs when it runs, so that `--help` answers at once."""

from typing import Annotated

from typer import Exit, Option, Typer

from l2d2c_sim.cli import commands, live, regression, studies
from l2d2c_sim.core.version import VERSION

app = Typer(
    help="Simulate collective lifelong learning over real networks.\n\n"
    "`l2d2c-sim SCENARIO` is short for `l2d2c-sim run SCENARIO`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"l2d2c-sim {VERSION}")
        raise Exit


@app.callback()
def _options(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """This holds the options that need no command."""


for _module in commands, studies, regression, live:
    app.registered_commands += _module.commands.registered_commands


def command_names() -> list[str | None]:
    return [command.name for command in app.registered_commands]
