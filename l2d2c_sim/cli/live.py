"""The commands for agents on machines of their own."""

from typer import Typer

commands = Typer()
