"""How the renderer's functions are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

from simgen.render.kernel_cache import KernelFiles, cache_folder

# Without fast-math every processor rounds alike, and two triangles agree exactly on their common edge.
# Nothing allocates, so reference counting is off.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, once for each machine."""
    return _cached(numba.njit(nogil=True, **_OPTIONS)(function))


def inline(function: Callable[..., Any]) -> Any:
    """Let kernels, for the CPU or for CUDA, compile a function into themselves. From Python it stays plain Python."""
    return register_jitable(forceinline=True, **_OPTIONS)(_with_float32_literals(function))


def cuda_kernel(function: Callable[..., Any]) -> Any:
    """Compile a CUDA kernel, once for each machine and kind of GPU."""
    from numba import cuda

    compiled = cuda.jit(function)
    return compiled if numba.config.ENABLE_CUDASIM else _cached(compiled)


def _with_float32_literals(function: Callable[..., Any]) -> Callable[..., Any]:
    """Rewrite the constants in a function's bytecode, so that `0.5` in its source means `np.float32(0.5)`.

    Numba reads a literal as a double, which makes a double of all arithmetic that it touches. That is slow on a GPU.
    """
    code = function.__code__
    singles = tuple(np.float32(value) if isinstance(value, float) else value for value in code.co_consts)
    function.__code__ = code.replace(co_consts=singles)
    return function


def _cached(dispatcher: Any) -> Any:
    """Have Numba keep a kernel in our files. It has no public way to name a folder for one function, or its files."""
    if folder := cache_folder():
        before, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            with suppress(RuntimeError):  # Numba could not make its own folder in it: the disk is full
                dispatcher.enable_caching()
                name = f"{dispatcher.py_func.__module__}.{dispatcher.py_func.__name__}"
                dispatcher._cache._cache_file = KernelFiles(folder, name)
        finally:
            numba.config.CACHE_DIR = before
    return dispatcher
