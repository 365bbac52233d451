"""Starting Ray so that it listens on loopback alone and contacts nothing. This is the only place that imports it.

By default Ray listens on the network, finds its own address by way of a public DNS server, and asks cloud metadata
services about the machine, whatever its opt-out switches say.
"""

import logging
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from trajectories.errors import RunError

OBJECT_STORE_BYTES = 80 * 2**20  # near Ray's least: pixels never pass through it
LONGEST_TEMPORARY_ROOT = 18  # Ray's sockets lie about 85 bytes below it, and their paths may have 103

_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only; it applies on Linux too
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # or Ray would write one into the user's home
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
}


@contextmanager
def private_settings() -> Iterator[Any]:
    """The `ray` module, set so that the nodes that it starts inside the block keep to this machine."""
    with mock.patch.dict(os.environ, _PRIVATE):
        import ray
        from ray._private import node, ray_constants

        # Each patch fails loudly if Ray no longer has the name. The constants are read from the environment on import,
        # which may be past. The API server is the process that asks for cloud metadata.
        with (
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
            mock.patch.object(node.Node, "start_api_server", lambda *_, **__: None),
        ):
            yield ray


@contextmanager
def local_ray(cpus: int, gpus: int = 0) -> Iterator[Any]:
    """The `ray` module, connected to a private instance that ends with the block."""
    root = tempfile.gettempdir()
    if len(os.fsencode(root)) > LONGEST_TEMPORARY_ROOT and os.name == "posix":
        root = "/tmp"
    with private_settings() as ray:
        if ray.is_initialized():
            raise RunError("Ray is already running in this process. Call ray.shutdown() first, or pass workers=1.")
        with tempfile.TemporaryDirectory(prefix="simgen", dir=root, ignore_cleanup_errors=True) as folder:
            try:
                ray.init(
                    address="local",
                    num_cpus=cpus,
                    num_gpus=gpus,
                    include_dashboard=False,
                    object_store_memory=OBJECT_STORE_BYTES,
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                    _temp_dir=folder,
                )
                yield ray
            finally:
                ray.shutdown()
