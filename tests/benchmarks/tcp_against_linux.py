"""How well the simulator predicts real TCP: `l2d2c-sim agent` processes on two sites, beside a simulation.

Each site is a network namespace of this script's own, with Reno, and `relay.py` joins the two. The agents
emulate nothing. This needs Linux, root and `ip`, and takes about four minutes. The learner is scripted.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from measuring import verdicts

import l2d2c_sim as l2
from l2d2c_sim.core.time import seconds
from l2d2c_sim.network.tcp import IDLE_CLOSE
from l2d2c_sim.scenario.documents import to_yaml

SLOT_S, START_UP_S, SEEDS = 4, 60, range(1, 11)

# Provider p keeps improving on task p. An asker fetches each mask three times, and then asks for a task that
# nobody holds until the masks' connections have closed. Then it does so again.
ORDER = [0, 1, 2, 3] * 3 + [4] * 13 + [0, 1, 2, 3] * 3


class Setting(NamedTuple):
    round_trip_ms: int
    mbit_s: int
    packet_loss: float
    providers: int
    askers: int
    together: bool  # the askers all ask at once, instead of in turn


SETTINGS = {
    "80 ms, 100 Mbit/s": Setting(80, 100, 0, 2, 2, False),
    "80 ms, 100 Mbit/s, 2% packet loss": Setting(80, 100, 0.02, 4, 4, False),
    "40 ms, 4 masks share 10 Mbit/s": Setting(40, 10, 0, 2, 4, True),
}


def scenario(setting: Setting) -> dict:
    providers, askers = range(setting.providers), range(setting.askers)
    turn = 0 if setting.together else SLOT_S / setting.askers
    starts = [0] * len(providers) + [SLOT_S + 0.5 + turn * asker for asker in askers]
    between = {
        "latency": f"{setting.round_trip_ms / 2} ms",
        "bandwidth": f"{setting.mbit_s} Mbit/s",
        "packet_loss": setting.packet_loss,
    }
    improving = [1.2 ** (slot - len(ORDER)) for slot in range(len(ORDER))]
    return {
        "tasks": {"count": 5},
        "agents": {"count": len(starts), "iteration_time": f"{SLOT_S} s", "jitter": 0}
        | {"per_agent": {agent: {"start": f"{start} s"} for agent, start in enumerate(starts)}},
        "curriculum": {"order": ORDER, "slots": len(ORDER), "steps_per_slot": 1280}
        | {"per_agent": {provider: [provider] for provider in providers}},
        "learner": {
            "kind": "scripted",
            "script": {provider: {provider: improving} for provider in providers},
        },
        "protocol": {"queries_per_slot": 1, "bootstrap": [0]},
        "network": {
            "topology": {"kind": "sites", "sizes": [len(providers), len(askers)], "between": between},
            "latency": 0,
            "bandwidth": "10 Gbit/s",
        },
    }


def ip(line: str) -> None:
    subprocess.run(["ip", *line.split()], check=True)


def start(stack: ExitStack, command: list, **options) -> subprocess.Popen:
    process = stack.enter_context(subprocess.Popen(command, **options))
    stack.callback(process.kill)
    return process


def make_sites(stack: ExitStack, name: str, setting: Setting) -> list[str]:
    sites = [f"l2d2c-{os.getpid()}-{name}-{side}" for side in range(2)]
    for site in sites:
        ip(f"netns add {site}")
        stack.callback(ip, f"netns delete {site}")
        reno = "echo reno > /proc/sys/net/ipv4/tcp_congestion_control"  # each namespace has its own
        subprocess.run(["ip", "netns", "exec", site, "sh", "-c", reno], check=True)
    link = setting.round_trip_ms / 2000, setting.mbit_s * 10**6, setting.packet_loss
    command = [sys.executable, Path(__file__).with_name("relay.py"), *sites, *map(str, link)]
    if not start(stack, command, stdout=subprocess.PIPE).stdout.readline():
        sys.exit("The relay did not start.")
    for host, site in enumerate(sites, 1):
        for line in f"address add 10.9.0.{host}/24 dev wire", "link set wire up", "link set lo up":
            ip(f"-n {site} {line}")
    return sites


def start_agents(stack: ExitStack, folder: Path, setting: Setting, start_at: float) -> list[subprocess.Popen]:
    folder.mkdir()
    (folder / "s.yaml").write_text(to_yaml(scenario(setting)))
    (folder / "peers").write_text("0 10.9.0.1:7400")
    sites, agents = make_sites(stack, folder.name, setting), []
    for agent in range(setting.providers + setting.askers):
        side = int(agent >= setting.providers)
        line = (
            f"agent s.yaml --id {agent} --out agent{agent} --listen 10.9.0.{side + 1}:{7400 + agent} "
            f"--peers peers --insecure --start-at {start_at:.0f} --linger {3 * SLOT_S}s"
        )
        log = stack.enter_context((folder / f"agent{agent}.log").open("w"))
        command = ["ip", "netns", "exec", sites[side], sys.executable, "-m", "l2d2c_sim", *line.split()]
        agents.append(start(stack, command, cwd=folder, stdout=log, stderr=log))
    return agents


def merged(folder: Path) -> l2.Run:
    agents = sorted(path.name for path in folder.glob("agent*") if path.is_dir())
    command = [sys.executable, "-m", "l2d2c_sim", "merge", *agents, "--out", "merged"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return l2.load(folder / "merged")


def waits(run: l2.Run, setting: Setting) -> pd.DataFrame:
    """For each mask that crossed the link. It is cold if its connection was new."""
    messages = run.messages.sort_values("sent_s")
    queries = messages.query("kind == 'IDQ'")[["sender", "task", "sent_s"]]
    queries = queries.rename(columns={"sender": "receiver"}).assign(asked_s=queries["sent_s"])
    masks = messages.query(f"kind == 'MTR' and sender < {setting.providers}").dropna(subset="arrived_s")
    masks = pd.merge_asof(masks, queries, on="sent_s", by=["receiver", "task"])
    is_warm = masks.groupby(["sender", "receiver"])["sent_s"].diff() < seconds(IDLE_CLOSE)
    return pd.DataFrame(
        {
            "connection": is_warm.map({False: "cold", True: "warm"}),
            "query to mask": masks["arrived_s"] - masks["asked_s"],
            "transfer": masks["arrived_s"] - masks["sent_s"],
        }
    )


def first_contact(run: l2.Run, setting: Setting) -> float:
    """From an asker's JOIN to the TABLE that answers it, each on a new connection."""
    joins = run.messages.query(f"kind == 'JOIN' and sender >= {setting.providers}").groupby("sender")
    tables = run.messages.query("kind == 'TABLE'").groupby("receiver")
    return (tables["arrived_s"].min() - joins["sent_s"].min()).median()


def compare(name: str, setting: Setting, real: l2.Run) -> list[tuple[str, float, str, float]]:
    runs = {"real": [real], "simulated": [l2.run(scenario(setting), seed=seed) for seed in SEEDS]}
    table = pd.concat(
        {side: pd.concat(waits(run, setting) for run in some) for side, some in runs.items()}, names=["side"]
    ).groupby(["connection", "side"])
    medians = table.median()
    shown = medians.assign(p90=table["query to mask"].quantile(0.9), masks=table.size())
    print(f"{name} (learner: scripted), medians in seconds\n{shown.round(3)}")
    print(
        "first contact:",
        {side: round(float(first_contact(some[0], setting)), 3) for side, some in runs.items()},
    )
    times = medians["query to mask"]
    return [
        (f"{name}, {state}", abs(times[state, "simulated"] / times[state, "real"] - 1), "<=", 0.2)
        for state in ("cold", "warm")
    ]


def main() -> int:
    with tempfile.TemporaryDirectory() as temporary:
        folders = {name: Path(temporary, str(number)) for number, name in enumerate(SETTINGS)}
        with ExitStack() as stack:
            start_at = time.time() + START_UP_S
            started = [start_agents(stack, folders[name], SETTINGS[name], start_at) for name in SETTINGS]
            time.sleep(max(0, start_at - time.time()))
            if not all("starts in" in log.read_text() for log in Path(temporary).glob("*/*.log")):
                sys.exit("Not every agent was ready at the start. Use an idle machine.")
            if any(agent.wait(START_UP_S + SLOT_S * (len(ORDER) + 10)) for some in started for agent in some):
                sys.exit("\n".join(log.read_text() for log in Path(temporary).glob("*/*.log")))
        checks = [compare(name, SETTINGS[name], merged(folder)) for name, folder in folders.items()]
    return verdicts(*(check for some in checks for check in some))


if __name__ == "__main__":
    sys.exit(main())
