"""Compiles every kernel for a GPU that need not be there, and prints what each needs of it, as JSON.

    python tests/kernels/cuda/compile_kernels.py 80 90

The engine makes its real launches, and Triton specialises them as it would on the device.
"""

import json
import re
import subprocess
import sys
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np
import triton
from triton.backends.compiler import GPUTarget

from l2d2c_sim.kernels.cuda.layout import MOST_HEAD_OUTPUTS
from l2d2c_sim.kernels.cuda.stack import DeviceComposition, DeviceRMSprop, DeviceStack, Seat
from l2d2c_sim.learning.backbone import Backbone, Spaces
from l2d2c_sim.learning.ppo.batch import Hyperparameters
from l2d2c_sim.scenario.learners import MaskPPOSettings

DUMP = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"
SETTINGS = MaskPPOSettings()
# Inputs, outputs and choices. Of all but the default, only the loss is compiled.
NETWORKS = {
    "default": (144, 3, None),
    "gaussian": (np.int64(4), np.int64(2), ()),
    "widest": (4, MOST_HEAD_OUTPUTS - 1, (2, 5, MOST_HEAD_OUTPUTS - 8)),
}


class Absent:
    """The driver of a GPU that is not there. Each kind of chip is a device, with kernels of its own."""

    def __init__(self, capability):
        self._capability = capability

    def get_current_device(self):
        return self._capability

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", self._capability, 32)


def needs(kernel):
    with NamedTemporaryFile(suffix=".cubin") as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        usage = subprocess.run([DUMP, "-res-usage", file.name], capture_output=True, text=True, check=True)
    registers, stack = (int(re.search(rf"{name}:(\d+)", usage.stdout)[1]) for name in ("REG", "STACK"))
    code = re.sub(r"//.*", "", kernel.asm["ptx"])
    return {
        "kernel": kernel.name,
        "target": re.search(r"\.target (sm_\d+)", code)[1],
        "threads": 32 * kernel.metadata.num_warps,
        "registers": registers,
        "spilled_bytes": stack,
        "shared_bytes": kernel.metadata.shared,
        "barred": sorted(set(re.findall(r"\b(atom|red|mma|wgmma|tf32)\.", code))),
        "repeated_loads": kernel.asm["ttgir"].count("tt.load") - kernel.asm["ttir"].count("tt.load"),
    }


def compile_for(capability, network):
    compiled = {}

    def launch(kernel, *arguments, grid, warmup, **options):
        if network == "default" or kernel.fn.__name__ == "loss":
            made = run(kernel, *arguments, grid=grid, warmup=True, **options)
            compiled[id(made)] = made

    triton.runtime.driver.set_active(Absent(capability))
    run, triton.JITFunction.run = triton.JITFunction.run, launch
    inputs, outputs, choices = NETWORKS[network]
    choices = (outputs,) if choices is None else choices
    backbone = Backbone(Spaces(inputs, choices, len(choices) or outputs // 2), SETTINGS)
    steps = SETTINGS.steps_per_iteration
    engine = DeviceStack(backbone, Hyperparameters.of(SETTINGS), "cpu", 12, steps, 16, 16)
    scores = engine.tensor(backbone.new_mask(1))
    engine.load([Seat(DeviceComposition(backbone, scores, [(0, scores)], None), DeviceRMSprop())])
    engine.predict([np.zeros((16, inputs), np.float32)])
    engine.update(np.arange(steps)[None, None])
    engine.save()
    triton.JITFunction.run = run
    return [{"network": network} | needs(kernel) for kernel in compiled.values()]


if __name__ == "__main__":
    np.seterr(all="ignore")  # no kernel has run, so the results are whatever the memory held
    for capability in sys.argv[1:]:
        for network in NETWORKS:
            print(*map(json.dumps, compile_for(int(capability), network)), sep="\n", flush=True)
