"""How the renderer's functions are compiled."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numba
import platformdirs

# Without fast-math every processor rounds alike, and two triangles agree exactly on their common edge.
# Nothing allocates, so reference counting is off.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# Numba notices a change to a kernel's own file but not to the files that it calls into, so name the cache after all.
_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))
_CACHE = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("simgen")) / _SOURCES.hexdigest()[:16]


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, once for each machine."""
    with mock.patch.object(numba.config, "CACHE_DIR", str(_CACHE)):
        return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a function into the kernels that call it."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
