"""Starting a private Ray, or joining a cluster. This is the only place that imports Ray.

By default Ray listens on the network, finds its own address by way of a public DNS server, and asks cloud metadata
services about the machine, whatever its opt-out switches say. A private Ray listens on loopback and contacts nothing.
"""

import logging
import os
import random
import re
import secrets
import signal
import socket
import sys
import threading
from collections.abc import Callable, Container, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from simgen.run.ray_folder import RayFolder
from trajectories.errors import InputError, RunError

OBJECT_STORE_BYTES = 80 * 2**20  # near Ray's least: pixels never pass through it
ANSWER_SECONDS = 10.0
PORTS = range(20_000, 32_768)  # above those of Ray's workers, and below those that the system hands out

_QUIET = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only; it applies on Linux too
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
_PRIVATE = {
    "RAY_AUTH_MODE": "token",  # the default only from Ray 2.59
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # or Ray would write one into the user's home
    "RAY_worker_niceness": "0",  # as a run in one process has
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


def connected() -> bool:
    """Whether the caller has connected this process to Ray."""
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def cluster_address(address: str | None) -> str | None:
    """The cluster to work on: the one named, the one that this process is connected to, or RAY_ADDRESS."""
    if not address and connected():
        return "auto"
    address = (address or os.environ.get("RAY_ADDRESS", "")).strip()
    if address.lower() in ("", "local"):
        return None
    if address.lower() == "auto":
        return "auto"
    host, _, port = address.rpartition(":")
    if "/" in address or not (host and port.isdecimal() and int(port) < 2**16):
        raise InputError(
            "The address (--address or RAY_ADDRESS) should be auto, local or the head's HOST:PORT. In place of ray:// "
            "or http://, run the command on one of the cluster's nodes, for example through `ray job submit`."
        )
    return address


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    """Set some variables for the block. Those that Ray sets in it are undone too."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() | before.keys():
            if name in variables or name.startswith("RAY_"):
                os.environ.pop(name, None)
                os.environ.update({name: before[name]} if name in before else {})


@contextmanager
def _replacing(owner: Any, **values: Any) -> Iterator[None]:
    """Replace private names of Ray's for the block. It fails loudly if Ray no longer has one."""
    before = {name: getattr(owner, name) for name in values}
    try:
        for name, value in values.items():
            setattr(owner, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(owner, name, value)


def _skip(*arguments: Any, **options: Any) -> None:
    """Stands in for a method of Ray's that must not run."""


def _unused_port(node: Any, taken: Container[int] | None = None) -> int:
    """Stands in for Ray's search, in which older versions try each port on every interface."""
    for port in random.SystemRandom().sample(PORTS, 100):
        with suppress(OSError), socket.create_server((node.node_ip_address, port)):
            if port not in (taken or ()):
                return port
    raise RunError(f"Ray found no free port between {PORTS[0]} and {PORTS[-1]}.")


@contextmanager
def _quiet_ray() -> Iterator[Any]:
    """The `ray` module, set to look for no address of its own. A node that it joins tells it the address."""
    with _environment(_QUIET):
        import ray
        from ray._private import ray_constants

        # These are read on import, which may be past.
        with _replacing(ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False):
            yield ray


@contextmanager
def private_settings() -> Iterator[Any]:
    """The `ray` module, set so that the nodes that it starts inside the block keep to this machine."""
    with _environment(_PRIVATE), _quiet_ray() as ray:
        from ray._private import node, utils

        # The API server is what asks for cloud metadata. The others, and the dashboard agent's optional half, only
        # cost time and memory here.
        with (
            _replacing(node.Node, start_api_server=_skip, start_monitor=_skip, start_log_monitor=_skip),
            _replacing(node.Node, _get_unused_port=_unused_port),
            _replacing(utils, get_dashboard_dependency_error=ImportError),
        ):
            yield ray


@contextmanager
def local_ray(cpus: int, gpus: int = 0) -> Iterator[Any]:
    """The `ray` module, connected to a private instance. None of its processes outlives the block."""
    with private_settings() as ray:
        if ray.is_initialized():
            raise InputError('Ray is already running in this process. Call ray.shutdown(), or leave out "local".')
        with closing(RayFolder()) as folder:
            try:
                _init(
                    ray,
                    address="local",
                    num_cpus=cpus,
                    num_gpus=gpus,
                    include_dashboard=False,
                    object_store_memory=OBJECT_STORE_BYTES,
                    _temp_dir=folder.path,
                )
                folder.guard_agents()
                yield ray
            finally:
                with _replacing(ray._private.node.Node, kill_all_processes=_skip):  # closing the folder is quicker
                    ray.shutdown()


@contextmanager
def joined_ray(address: str) -> Iterator[Any]:
    """The `ray` module, connected to a running cluster. A connection that the caller made is used, and kept."""
    if connected():
        yield sys.modules["ray"]
        return
    with _quiet_ray() as ray:
        try:
            try:
                if address != "auto":  # Ray itself would go on trying for minutes
                    host, _, port = address.rpartition(":")
                    socket.create_connection((host.strip("[]"), int(port)), ANSWER_SECONDS).close()
                _init(ray, address=address)
            except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
                if len(versions := re.findall(r"Ray: (\S+)\s+Python: (\S+)", str(error))) == 2:
                    (their_ray, their_python), (our_ray, our_python) = versions
                    raise InputError(
                        f"The cluster has Ray {their_ray} on Python {their_python}, and this command has Ray {our_ray} "
                        f"on Python {our_python}. Use the cluster's Python, and run: pip install ray=={their_ray}"
                    ) from error
                raise InputError(
                    f"Cannot join the Ray cluster at {address}. Run the command on one of its nodes, with its "
                    f"RAY_AUTH_TOKEN, or use --address local. The cause: {error.__cause__ or error}"
                ) from error
            yield ray
        finally:
            ray.shutdown()


def given_a_gpu() -> bool:
    """For an actor: whether Ray gave it a GPU or a share of one, which CUDA_VISIBLE_DEVICES then names."""
    import ray

    return bool(ray.get_gpu_ids())


def on_node(ray: Any, node: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Start a small task on one node, however busy it is."""
    strategy = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=False)
    return ray.remote(num_cpus=0, max_retries=0, scheduling_strategy=strategy)(function).remote(*arguments)


def node_id() -> str:
    """For an actor: Ray's name for its node."""
    import ray

    return ray.get_runtime_context().get_node_id()


def node_gpus() -> int:
    """For an actor: the GPUs that Ray counts on its node. CUDA shows it only its own."""
    import ray

    here = node_id()
    return int(next(node for node in ray.nodes() if node["NodeID"] == here)["Resources"]["GPU"])


def _init(ray: Any, **options: Any) -> None:
    """`ray.init`, silent, and leaving the caller's answer to SIGTERM as it was."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
