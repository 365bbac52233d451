"""The part of an AirSim settings.json that `simgen serve` honours."""

import json
import logging
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError

from shards.store import Location
from trajectories.camera import Camera
from trajectories.errors import InputError, unreadable
from trajectories.settings import explain
from unreal_envs.protocol import DEFAULT_PORT

log = logging.getLogger(__name__)


class Capture(BaseModel):
    kind: int = Field(0, alias="ImageType")
    width: int = Field(256, alias="Width", ge=2, le=4096)
    height: int = Field(144, alias="Height", ge=2, le=4096)
    fov_deg: float = Field(90, alias="FOV_Degrees", ge=1, le=170)


class CameraDefaults(BaseModel):
    captures: list[Capture] = Field([], alias="CaptureSettings")


class ServedSettings(BaseModel):
    model_config = ConfigDict(extra="allow")

    mode: Literal["ComputerVision"] = Field("ComputerVision", alias="SimMode")
    host: str = Field("", alias="LocalHostIp")
    port: int = Field(DEFAULT_PORT, alias="ApiServerPort", ge=0, le=65535)
    cameras: CameraDefaults = Field(CameraDefaults(), alias="CameraDefaults")
    _text: str = PrivateAttr('{"SettingsVersion": 1.2, "SimMode": "ComputerVision"}')

    @classmethod
    def read(cls, path: Location | None) -> Self:
        """From a file, or else from where AirSim looks for one, or else AirSim's defaults."""
        if path is None:
            path = next(
                filter(Path.is_file, [Path("settings.json"), Path.home() / "Documents/AirSim/settings.json"]), None
            )
            if path is None:
                return cls()
        try:
            text = Path(path).read_text(encoding="utf-8-sig")
            settings = cls.model_validate(json.loads(text))
        except OSError as error:
            raise unreadable(path, error) from None
        except ValidationError as error:
            raise InputError(f"{path} cannot be served. {explain(error)}") from None
        except ValueError as error:
            raise InputError(f"{path} is not JSON in UTF-8: {error}.") from None
        log.info("Settings from %s", path)
        for key in sorted({"Vehicles", "ExternalCameras"} & set(settings.model_extra or ())):
            log.warning("%s is ignored: there is one vehicle, with the five cameras of ComputerVision mode.", key)
        settings._text = text
        return settings

    @property
    def text(self) -> str:
        """The file as it was loaded, with this mode if it names none."""
        return self._text if "SimMode" in self._text else json.dumps(json.loads(self._text) | {"SimMode": self.mode})

    def camera(self, kind: int) -> Camera:
        """The camera of one image type."""
        capture = {one.kind: one for one in self.cameras.captures}.get(kind, Capture())
        return Camera(width=capture.width, height=capture.height, fov_deg=capture.fov_deg, frames=1)
