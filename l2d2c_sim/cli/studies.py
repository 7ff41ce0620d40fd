"""The command for studies."""

from typer import Typer

commands = Typer()
