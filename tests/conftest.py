import os
import signal

import pytest
import small

from l2d2c_sim.cli.main import main
from l2d2c_sim.scenario.documents import to_yaml

# A shell starts a background job with Ctrl-C ignored, and the tests that press it would then wait in vain.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Triton reads this when it is first imported, which PyTorch may do. Its kernels then run on the CPU.
os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command line in a folder that holds s.yaml, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.yaml").write_text(to_yaml(small.settings()))

    def cli(line):
        with pytest.raises(SystemExit) as leaving:
            main(line.split() if isinstance(line, str) else line)
        return leaving.value.code, *capsys.readouterr()

    return cli
