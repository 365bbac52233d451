"""Starting a packaged map in private, and ending all that it started."""

import json
import logging
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import platformdirs
import psutil

from trajectories.camera import Camera
from trajectories.errors import InputError
from unreal_envs.client import Client
from unreal_envs.conditions import TIME_ZONE
from unreal_envs.maps import MapSettings
from unreal_envs.protocol import DEFAULT_PORT, LOOPBACK
from unreal_envs.rpc import Fault
from unreal_envs.settings import airsim_settings

# Runs its arguments beside a guard that kills their process group when its standard input closes. We hold the other end
# of that pipe, so the kernel closes it however we end, even by SIGKILL.
GUARDED = 'exec 3<&0; (read -r _ <&3; kill -s KILL 0) & exec "$@" </dev/null 3<&-'
FLAGS = ("-RenderOffscreen", "-NoSound", "-NoVSync", "-windowed", "-ResX=640", "-ResY=480")
SHADOWING = "A settings.json beside the map's binary, in Binaries/Linux, may be taking their place: move it away."
POLL_S = 0.1

log = logging.getLogger(__name__)


class LaunchedInstance:
    """A packaged map that runs with a home folder, settings and port of its own."""

    def __init__(self, environment: MapSettings, camera: Camera, worker: int) -> None:
        self.options = options = environment.instance
        script = options.find_script()
        self.home = _new_home(options.logs, environment.map, worker)
        self.log = self.home / "airsim.log"
        self.port, self._token = free_port(), uuid.uuid4().hex

        settings = self.home / "Documents" / "AirSim" / "settings.json"  # where every version looks
        settings.parent.mkdir(parents=True)
        content = airsim_settings(camera, self.port, environment.gamma, options.view_mode, options.settings_version)
        settings.write_text(json.dumps(content | {"SimgenToken": self._token}, indent=2))

        command = [str(script), *FLAGS, *options.arguments]
        if gpus := options.adapters():
            command.append(f"-GraphicsAdapter={gpus[worker % len(gpus)]}")
        if " " not in str(settings):  # AirSim 1.8 would cut the path there. Before 1.8 this form is ignored.
            command.append(f"-settings={settings}")
        log.info("Launching %s. Its log is %s", environment.map, self.log)
        with self.log.open("wb") as output:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", GUARDED, "sh", *command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=self.home,
                env=_variables(self.home),
                start_new_session=True,
            )

    def __str__(self) -> str:
        with self.log.open("rb") as file:
            file.seek(max(0, self.log.stat().st_size - 1000))
            lines = file.read().decode(errors="replace").strip().splitlines()[-8:]
        return f"Its log is {self.log}" + ", and ends:\n  " * bool(lines) + "\n  ".join(lines)

    def connect(self) -> Client:
        """Wait for the map to load, and prove that what answers on the port is this instance."""
        deadline = time.monotonic() + self.options.start_timeout_s
        while time.monotonic() < deadline:
            self._check_starting()
            try:
                client = Client(LOOPBACK, self.port, self.options.timeout_s)
            except OSError:
                time.sleep(POLL_S)
                continue
            try:
                self._check_identity(client)
            except BaseException:
                client.close()
                raise
            return client
        raise Fault(f"it did not open its port within {self.options.start_timeout_s:g} s (instance.start_timeout_s)")

    def note(self, problem: str) -> None:
        """Keep why it was given up beside its log, since a worker's own warnings may reach no one."""
        (self.home / "failure.txt").write_text(f"{problem}\n", encoding="utf-8")

    def close(self) -> None:
        """Kill the whole process group, since a map's script leaves the simulator running when it is killed alone."""
        assert self._process.stdin
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.stdin.close()
        self._process.wait()
        deadline = time.monotonic() + self.options.timeout_s
        while self._members() and time.monotonic() < deadline:  # a successor needs the GPU's memory
            time.sleep(0.01)

    def _check_starting(self) -> None:
        if (code := self._process.poll()) is None:
            if self.port != DEFAULT_PORT and DEFAULT_PORT in self._listening_ports():  # and so perhaps to the network
                raise InputError(
                    f"{self.options.script} ignored its settings, and took port {DEFAULT_PORT}. {SHADOWING}"
                )
            return
        if "with the root privileges" in str(self):
            raise InputError(
                "Unreal refuses to run as root. Run simgen as an ordinary user; in Docker, pass --user or set USER."
            )
        raise Fault(f"it exited with code {code} before opening its port. Unreal needs a GPU with a Vulkan driver")

    def _check_identity(self, client: Client) -> None:
        text = client.settings_text()
        if text is not None and self._token in text:
            return
        if self.port not in self._listening_ports():
            raise Fault(f"another program took its port, {self.port}")
        if text is not None:
            raise InputError(f"{self.options.script} loaded other settings than those it was given. {SHADOWING}")

    def _members(self) -> list[psutil.Process]:
        members = []
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if os.getpgid(pid) == self._process.pid and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                    members.append(psutil.Process(pid))
        return members

    def _listening_ports(self) -> set[int]:
        ports: set[int] = set()
        for member in self._members():
            with suppress(psutil.Error):
                ports.update(one.laddr.port for one in member.net_connections() if one.status == psutil.CONN_LISTEN)
        return ports


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as server:
        return server.getsockname()[1]


def _new_home(logs: str, map_name: str, worker: int) -> Path:
    folder = Path(logs) if logs else platformdirs.user_log_path("simgen")
    prefix = re.sub(r"[^\w-]", "_", f"{time.strftime('%Y%m%d-%H%M%S')}-{map_name:.40}-worker{worker}-")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=prefix, dir=folder))
    except OSError as error:
        raise InputError(f"Cannot keep AirSim's logs in {folder}: {error.strerror}. Set instance.logs.") from None


def _variables(home: Path) -> dict[str, str]:
    dropped = (
        "SDL_VIDEODRIVER",
        "SDL_HINT_CUDA_DEVICE",
        "XDG_CONFIG_HOME",
    )  # the first two crash Unreal 4.25 and later
    inherited = {name: value for name, value in os.environ.items() if name not in dropped}
    shared_cache = {"XDG_CACHE_HOME": str(platformdirs.user_cache_path())}  # or every launch compiles its shaders again
    return inherited | shared_cache | {"HOME": str(home), "TZ": TIME_ZONE}
