"""Every command and example of the manual runs as written. CONTRIBUTING.md says how each block is treated."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tomllib
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import small
from manual import PAGES, ROOT, blocks_of, prose_of, spans_in
from typer.main import get_command

from l2d2c_sim.cli.app import app
from l2d2c_sim.cli.main import spelt_out
from l2d2c_sim.cli.options import read_scenario
from l2d2c_sim.cli.studies import is_study
from l2d2c_sim.plan.plan import make_plan
from l2d2c_sim.scenario.bundled import bundled

COMMANDS = get_command(app).commands
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]

# A run of more iterations than `quick` takes over a few seconds, and is stopped at this simulated time.
MOST_ITERATIONS, CUT = 240, "until=15s"

# These pages use packages that the README's install does not bring.
FURTHER_PACKAGES = {"benchmarks.md": ["minatar"], "learner.md": ["moviepy"]}

# These install or check the project itself, which is the work of .ci/run.
OF_THE_PROJECT = re.compile(
    r"(python3 -m venv|\. \.venv/|pip install|pytest -n|ruff|mypy|lint-imports|\.ci/)"
)
BENCHMARK = re.compile(r"python (tests/benchmarks/\w+\.py)")
NEEDS_A_SHELL = re.compile(r"[$>]|&$", re.MULTILINE)
FIXED_PORT = re.compile(r"(?:(?<=127\.0\.0\.1:)|(?<=--port ))[1-9]\d{3}\b")


def commands_in(script):
    for line in script.replace("\\\n", "").splitlines():
        yield from filter(None, (shlex.split(part, comments=True) for part in line.split(" && ")))


def options_of(arguments):
    """The command and its options, as the command line reads them. A wrong option raises an error."""
    command, *rest = spelt_out(arguments)
    return command, COMMANDS[command].make_context(command, rest).params


def is_only_read(words):
    """Whether the command is none to run here. What it names must still exist."""
    line = " ".join(words)
    if script := BENCHMARK.match(line):
        assert (ROOT / script[1]).is_file()
    for extras in re.findall(r"(?:\.|l2d2c-sim)\[([\w,]+)\]", line):
        assert set(extras.split(",")) <= EXTRAS.keys()
    return bool(script or OF_THE_PROJECT.match(line))


def run_in_a_shell(script):
    """Its servers get free ports in place of the manual's, and none outlives it."""
    with ExitStack() as stack:
        servers = {
            port: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for port in FIXED_PORT.findall(script)
        }
    script = FIXED_PORT.sub(lambda port: str(servers[port[0]]), script)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    shell = subprocess.Popen(["bash", "-ec", script], env=os.environ | {"PATH": path}, start_new_session=True)
    try:
        assert shell.wait(300) == 0, script
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)


def run_the_simulator(cli, arguments, unmade):
    """`unmade` gathers the folders of the studies that were only checked."""
    command, options = options_of(arguments)
    if command == "gpu" or options.get("export") or options.get("folder") in unmade:
        return  # the first two need a GPU and a browser, and have tests of their own
    if command == "study" and options["source"] in bundled("study"):
        unmade.update(filter(None, [options["out"]]))
        changes = [word for change in options["settings"] or () for word in ("--set", change)]
        study = str(bundled("study")[options["source"]])
        assert is_study(study)
        arguments = ["check", study, "--seed", "1", *changes]
    elif command == "run":
        plan = make_plan(read_scenario(options["scenario"], options["settings"], None))
        if plan.learner_class.learns and plan.iterations > MOST_ITERATIONS:
            arguments = [*arguments, "--set", CUT]
    status, out, err = cli(arguments)
    assert status == (command == "diff"), f"{arguments}\n{out}{err}"
    if command == "check":
        assert "Warning" not in out
    for part in options.get("part") or () if command == "study" else ():
        assert f"{part}:" in out or f"== {part}" in out


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)])
def test_a_pages_blocks_run_in_order(page, cli, tmp_path):
    small.needs(*FURTHER_PACKAGES.get(page, []))
    (tmp_path / "scenarios").symlink_to(ROOT / "scenarios")  # the README's reader is in a clone
    unmade = set()
    for block in blocks_of(page):
        if block.file or block.language == "yaml":
            (tmp_path / (block.file or "example.yaml")).write_text(block.code, encoding="utf-8")
        if block.language == "yaml":
            status, _, err = cli(["check", block.file or "example.yaml"])
            assert status == 0, block.code + err
        elif block.language == "python" and not block.file:
            exec(compile(block.code, page, "exec"), {"__name__": "example"})
        elif block.language == "sh" and NEEDS_A_SHELL.search(block.code):
            run_in_a_shell(block.code)
        elif block.language == "sh":
            for words in commands_in(block.code):
                if words[0] == "l2d2c-sim":
                    run_the_simulator(cli, words[1:], unmade)
                elif not is_only_read(words):
                    run_in_a_shell(shlex.join(words))


@pytest.mark.parametrize("page", PAGES)
def test_no_block_escapes_that_test(page):
    blocks = blocks_of(page)
    for at, block in enumerate(blocks):
        if block.file and not block.file.startswith("test_"):
            assert any(Path(block.file).stem in later.code for later in blocks[at + 1 :]), "it is never used"
        elif block.language == "text":
            assert not re.search(r"^(l2d2c-sim|import|pytest) ", block.code, re.MULTILINE)
        else:
            assert block.language in ("sh", "python", "yaml"), block.code


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_within_sentences_would_run(page):
    for words in map(str.split, spans_in(prose_of(page))):
        if words[0] == "l2d2c-sim" and len(words) == 2 and words[1] in COMMANDS:
            continue  # only the command's name
        if words[0] == "l2d2c-sim" and words[1:]:
            command, options = options_of(words[1:])
            for key, kind in ("scenario", "scenario"), ("source", "study"):
                name = options.get(key)
                assert name is None or name.isupper() or name in bundled(kind), (command, name)
        else:
            is_only_read(words)
