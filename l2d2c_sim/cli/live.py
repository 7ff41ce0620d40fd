"""The commands for agents on machines of their own."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from l2d2c_sim.cli.options import Device, ScenarioName, Seed, Settings, read_scenario
from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.wording import counted

commands = Typer()


@commands.command("agent")
def agent(
    scenario: ScenarioName,
    identity: Annotated[int, Option("--id", metavar="N", help="Which of the scenario's agents this is.")],
    out: Annotated[Path, Option(metavar="DIR", help="Its folder. Give it again to restart the agent.")],
    listen: Annotated[str, Option(metavar="HOST:PORT", help="Port 0 is any free one.")] = "127.0.0.1:0",
    peers: Annotated[Path | None, Option(metavar="FILE", help="Whom to join: ID HOST:PORT a line.")] = None,
    advertise: Annotated[str | None, Option(metavar="HOST:PORT", help="Where peers reach it.")] = None,
    cert: Annotated[Path | None, Option(metavar="FILE", help="Its certificate, for mutual TLS.")] = None,
    key: Annotated[Path | None, Option(metavar="FILE", help="The certificate's key.")] = None,
    ca: Annotated[Path | None, Option(metavar="FILE", help="The authority that certifies peers.")] = None,
    insecure: Annotated[bool, Option("--insecure", help="Go beyond loopback without TLS.")] = False,
    start_at: Annotated[str | None, Option(metavar="TIME", help="Such as 2030-01-31T14:00Z.")] = None,
    linger: Annotated[
        str, Option(metavar="DURATION", help="Serve masks this long after the curriculum, or `forever`.")
    ] = "5 min",
    unpaced: Annotated[bool, Option("--unpaced", help="Train as fast as this machine can.")] = False,
    settings: Settings = None,
    seed: Seed = None,
    device: Device = "auto",
) -> None:
    """Run one agent on a real network."""
    from l2d2c_sim.cli.display import warn
    from l2d2c_sim.live.addresses import parse_address, read_peers
    from l2d2c_sim.live.feasibility import check_hostable, not_emulated
    from l2d2c_sim.live.standalone import AgentOptions, run_agent
    from l2d2c_sim.live.tls import load_tls
    from l2d2c_sim.plan.plan import make_plan

    plan = make_plan(read_scenario(scenario, settings, seed))
    check_hostable(plan)
    agents = plan.scenario.hosts
    if not 0 <= identity < agents:
        raise BadInput(f"--id {identity}: the scenario's agents are 0 to {agents - 1}.")
    if any((cert, key, ca)) and (insecure or not all((cert, key, ca))):
        raise BadInput("mutual TLS takes --cert, --key and --ca together, and no --insecure.")
    options = AgentOptions(
        agent=identity,
        folder=out,
        listen=parse_address(listen, "--listen"),
        advertise=parse_address(advertise, "--advertise") if advertise else None,
        peers=read_peers(peers, agents) if peers else {},
        tls=load_tls(identity, cert, key, ca) if cert and key and ca else None,
        insecure=insecure,
        start_at=_parse_time(start_at) if start_at else None,
        linger=_parse_linger(linger),
        paced=not unpaced,
        device=device.lower(),
    )
    if ignored := not_emulated(plan):
        warn([f"An agent emulates no network and no faults, so it ignores: {', '.join(ignored)}."])
    iterations = run_agent(plan, options)
    print(
        f"Agent {identity} ({plan.fleet.name}) has trained {iterations:,} of "
        f"{counted(plan.timetable.iterations, 'iteration')}. Its folder is {out}."
    )


@commands.command("merge")
def merge(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="The agents' folders.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="By default, a new folder under runs/.")] = None,
    force: Annotated[bool, Option("--force", help="Replace the run that --out holds.")] = False,
) -> None:
    """Join the folders of live agents into one run, and evaluate their masks."""
    from l2d2c_sim.cli.display import show_run, warn
    from l2d2c_sim.results.store.folder import new_folder
    from l2d2c_sim.runs.merge import MergeRunner

    runner = MergeRunner(folders, out)
    folder = out or new_folder("merged")
    run = runner.run(folder, force)
    warn(run.summary["warnings"])
    show_run(run.summary, folder)


def _parse_time(text: str) -> int:
    """Give nanoseconds since 1970. A time without a zone is local."""
    try:
        is_unix = text.strip().replace(".", "", 1).isdecimal() and 1e9 < float(text) < 9e9
        moment = float(text) if is_unix else datetime.fromisoformat(text.strip().upper()).timestamp()
    except (ValueError, OverflowError):
        moment = 0
    if not 1e9 < moment < 9e9:
        raise BadInput(f"--start-at: write a time such as 2030-01-31T14:00Z, or Unix seconds, not '{text}'.")
    return round(moment * 1e9)


def _parse_linger(text: str) -> int | None:
    from l2d2c_sim.scenario.units import parse_duration

    try:
        return None if text.strip().lower() == "forever" else parse_duration(text)
    except ValueError as error:
        raise BadInput(f"--linger: {error}") from None
