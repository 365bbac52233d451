"""Using an instance that someone else started."""

import socket
import time

import platformdirs
from filelock import FileLock, Timeout

from trajectories.errors import InputError, RunError
from unreal_envs.client import Client
from unreal_envs.rpc import Fault
from unreal_envs.settings import InstanceSettings, split_address

CLAIMS = platformdirs.user_cache_path("simgen") / "attached"


class AttachedInstance:
    """One of `attach`, claimed against other workers and runs on this machine, since it has but one camera and sky."""

    def __init__(self, options: InstanceSettings, worker: int, again: bool) -> None:
        self.options, self.address = options, options.attach[worker]
        self._patience = options.timeout_s if again else 0  # whatever started it may be starting it afresh
        host, self.port = split_address(self.address)
        try:
            self.host = socket.gethostbyname(host)  # AirSim listens on IPv4 alone
        except (OSError, UnicodeError):
            raise InputError(f"instance.attach: there is no host named {host!r} with an IPv4 address.") from None
        self._claim = FileLock(CLAIMS / f"{self.host}-{self.port}.lock", thread_local=False)
        try:
            self._claim.acquire(timeout=min(options.timeout_s, 5))  # a worker that was killed may still be exiting
        except Timeout:
            raise RunError(
                f"The AirSim at {self.address} is in use by another worker or run. Environments that share instances "
                "must list them in the same order."
            ) from None

    def __str__(self) -> str:
        return f"simgen did not start the instance at {self.address}, so restart it yourself"

    def connect(self) -> Client:
        deadline = time.monotonic() + self._patience
        while True:
            try:
                return Client(self.host, self.port, self.options.timeout_s)
            except OSError as error:
                problem = f"nothing answers at {self.address} ({error.strerror or error})"
            if not self._patience:
                raise RunError(f"AirSim: {problem}. Start it, and check ApiServerPort and LocalHostIp in its settings.")
            if time.monotonic() >= deadline:
                raise Fault(problem)
            time.sleep(0.05)

    def close(self) -> None:
        self._claim.release()
