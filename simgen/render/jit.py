"""How the renderer's functions are compiled."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numba
import numpy as np
import platformdirs
from numba.extending import register_jitable

# Without fast-math every processor rounds alike, and two triangles agree exactly on their common edge.
# Nothing allocates, so reference counting is off.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# Numba notices a change to a kernel's own file but not to the files that it calls into, so name the cache after all.
_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))))
CACHE = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("simgen")) / _SOURCES.hexdigest()[:16]


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, once for each machine."""
    with mock.patch.object(numba.config, "CACHE_DIR", str(CACHE)):
        return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Any:
    """Let kernels, for the CPU or for CUDA, compile a function into themselves. From Python it stays plain Python.

    Its float literals become single precision, or each would turn a GPU thread's arithmetic into slow doubles.
    """
    code = function.__code__
    singles = tuple(np.float32(value) if isinstance(value, float) else value for value in code.co_consts)
    function.__code__ = code.replace(co_consts=singles)
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def cuda_kernel(function: Callable[..., Any]) -> Any:
    """Compile a CUDA kernel, once for each machine and kind of GPU."""
    from numba import cuda

    with mock.patch.object(numba.config, "CACHE_DIR", str(CACHE)):
        return cuda.jit(cache=True)(function)
