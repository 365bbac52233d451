"""How a worker comes by an instance of AirSim, and the settings.json that the instance needs."""

import os
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeInt, field_validator, model_validator

from trajectories.camera import Camera
from trajectories.errors import InputError
from trajectories.faces import pinhole_of
from trajectories.settings import Settings
from unreal_envs.gpus import visible_gpus
from unreal_envs.protocol import DEFAULT_PORT, LOOPBACK, ImageType

WINDOW = -1  # the image type of the view on screen


class InstanceSettings(Settings):
    """Nothing here changes what a clip shows, so all of it may change when a corpus is continued."""

    script: str = Field("", description="A packaged map's .sh file, or the folder that it was unpacked into")
    attach: tuple[str, ...] = Field((), description="Or else instances that are running, as host:port, one a worker")
    utc_offset: float | None = Field(
        None, ge=-12, le=14, description="Hours from UTC to the standard time of attached instances. Default: measured"
    )
    gpus: tuple[NonNegativeInt, ...] = Field(
        (),
        description="Values of -GraphicsAdapter, on a cluster one for each of a node's GPUs. By default the "
        "visible NVIDIA GPUs",
    )
    per_gpu: int = Field(2, ge=1, le=1000, description="The most instances on each GPU. It caps --workers")
    arguments: tuple[str, ...] = Field((), description="More arguments for the script")
    view_mode: Literal["nodisplay", "fpv"] = Field(
        "nodisplay", description="fpv is slower, but some builds give no depth without it"
    )
    settings_version: float = Field(1.2, ge=1.2, description="Of settings.json. Cosys-AirSim warns below 2.0")
    logs: str = Field("", description="The folder for each launch's settings and log. Default: the user's log folder")
    start_timeout_s: float = Field(300, gt=0, le=86_400, description="Seconds to wait for a map to load")
    timeout_s: float = Field(30, gt=0, le=3600, description="Seconds to wait for any one answer")
    restarts: int = Field(3, ge=0, le=100, description="Fresh starts for one clip before the run stops")
    restart_every: int = Field(0, ge=0, description="Also start afresh after this many clips. 0 is never")

    @field_validator("script", "logs", mode="before")
    @classmethod
    def _read_path(cls, path: Any) -> Any:
        """Absolute, since workers and instances have other working folders."""
        if isinstance(path, str | os.PathLike) and (text := os.fspath(path).strip()):
            return str(Path(text).expanduser().absolute())
        return path

    @field_validator("attach", "gpus", "arguments", mode="before")
    @classmethod
    def _read_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | int) else value

    @field_validator("attach")
    @classmethod
    def _check_addresses(cls, addresses: tuple[str, ...]) -> tuple[str, ...]:
        if len({split_address(address) for address in addresses}) < len(addresses):
            raise ValueError("an address is given twice, but each worker needs an instance to itself")
        return addresses

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.script and self.attach:
            raise ValueError("give script, to launch a map, or attach, to use running instances, but not both")
        if self.script and self.utc_offset is not None:
            raise ValueError("utc_offset is for attach: a launched map is given its time zone")
        return self

    def adapters(self) -> tuple[int, ...]:
        return self.gpus or visible_gpus()

    def max_instances(self) -> int:
        return len(self.attach) or self.per_gpu * max(len(self.adapters()), 1)

    def find_script(self) -> Path:
        """The file that starts the map. Releases name it irregularly, so a folder is searched."""
        path = Path(self.script)
        if path.is_dir():
            levels = (sorted(path.glob(f"{'*/' * depth}*.sh")) for depth in range(4))
            found = next(filter(None, levels), [])
            if len(found) != 1:
                names = ", ".join(str(one.relative_to(path)) for one in found[:5]) or "none"
                raise InputError(f"instance.script: expected one .sh file in {path}, and found {names}. Name the file.")
            (path,) = found
        if not path.is_file():
            raise InputError(f"instance.script: {path} does not exist. Unpack a packaged map, and name its .sh file.")
        if not os.access(path, os.X_OK):
            raise InputError(f"instance.script: {path} is not executable. Run chmod +x on it.")
        return path


def split_address(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.netloc == address and parts.port != 0 and not address.isdecimal():
            return parts.hostname, parts.port or DEFAULT_PORT
    except ValueError:
        pass
    raise ValueError(f"expected host:port, such as {LOOPBACK}:{DEFAULT_PORT}, not {address!r}")


def airsim_settings(
    camera: Camera, port: int = DEFAULT_PORT, gamma: float = 1.4, view_mode: str = "nodisplay", version: float = 1.2
) -> dict[str, Any]:
    """The content of a settings.json under which an instance can record for `camera`."""
    pinhole = pinhole_of(camera)
    size = {"Width": pinhole.width, "Height": pinhole.height, "FOV_Degrees": pinhole.fov_deg}
    speeds = ("AutoExposureSpeed", "AutoExposureSpeedUp", "AutoExposureSpeedDown")  # Cosys-AirSim has the last two
    look = dict.fromkeys(speeds, 100) | {"MotionBlurAmount": 0}
    return {
        "SettingsVersion": version,
        "SimMode": "ComputerVision",
        "LocalHostIp": LOOPBACK,  # by default it listens everywhere, and runs console commands for anyone
        "ApiServerPort": port,
        "ViewMode": {"nodisplay": "NoDisplay", "fpv": "Fpv"}[view_mode],
        "CameraDefaults": {
            "CaptureSettings": [
                {"ImageType": WINDOW} | look,  # from AirSim 1.7 these overwrite those of the captures
                {"ImageType": int(ImageType.SCENE)} | size | look | {"TargetGamma": gamma},
                {"ImageType": int(ImageType.DEPTH_PLANAR)} | size,
            ]
        },
    }
