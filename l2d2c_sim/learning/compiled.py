"""How this package's functions are compiled: without the GIL, and once for each version of the source."""

from collections.abc import Callable
from hashlib import blake2b
from pathlib import Path
from typing import Any, TypeVar

from numba import njit
from numba.core.registry import cpu_target

Function = TypeVar("Function", bound=Callable[..., Any])

# Those of the processor that Numba compiles for, which NUMBA_CPU_NAME can change.
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
HAS_AVX, HAS_AVX512 = "+avx" in _FEATURES, "+avx512f" in _FEATURES
# Floats in a vector. Any width is right on any processor, but one that is too wide runs out of registers.
LANES = 16 if HAS_AVX512 else 8

_HERE = Path(__file__).parent
# Everything that a kernel calls, or whose constants and field order it compiles in.
_SOURCES = [
    *sorted(_HERE.parent.glob("kernels/cpu/*.py")),
    *(_HERE / "ppo" / name for name in ("batch.py", "rollout.py", "sampling.py", "targets.py")),
    _HERE.parent / "tasks" / "table.py",
]
_VERSION = blake2b(b"".join(path.read_bytes() for path in [*_SOURCES, Path(__file__)]), digest_size=6)

# NumPy's error model leaves out the test for zero before each division.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """A compiled function that Python calls. Its machine code is kept on disk."""
    # Numba only notices edits to the function's own file. The name is part of the cache's key.
    function.__qualname__ += f"_{LANES}_{_VERSION.hexdigest()}"
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # there is no writable folder for the cache
        return njit(**_OPTIONS)(function)


def routine(function: Function, inline: bool = False) -> Function:
    """A compiled function that only kernels call, and that is cached as part of them.

    It counts no references, which would cost more than some routines' work, and so it cannot allocate.
    """
    return njit(no_cpython_wrapper=True, _nrt=False, forceinline=inline, **_OPTIONS)(function)


def inlined(function: Function) -> Function:
    return routine(function, inline=True)
