"""Stand-ins for Unreal: `simgen serve`'s methods in each dialect, with the faults that users have reported.

Run as a script, this is the binary of a packaged map: `fake.py PLAN [Unreal's arguments]`. PLAN is a JSON file with the
dialect, the world, and the faults of the first, second, ... launch. The last of those holds for all later launches.
"""

import json
import os
import signal
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from simgen.serve.api import Api
from simgen.serve.embedded import embedded_render
from simgen.serve.server import Server
from simgen.serve.settings import ServedSettings
from trajectories.simulator import Footage

DIALECTS = ("airsim-1.4", "airsim-1.8", "colosseum", "cosys")
GROUND, WALL, WALL_TOP = 0.75, 6.0, -2.5  # down, north, down


def yard(camera, pose, conditions):
    """A patterned plain with a wall across it, in closed form. Blue shows the conditions."""
    y, x = np.mgrid[: camera.height, : camera.width]
    rays = np.dstack([x, y, np.ones_like(x)]) @ np.linalg.inv(camera.intrinsics).T @ pose[:3, :3].T
    eye = pose[:3, 3]
    with np.errstate(divide="ignore", invalid="ignore"):
        ground, wall = (GROUND - eye[2]) / rays[..., 2], (WALL - eye[0]) / rays[..., 0]
        down = eye[2] + wall * rays[..., 2]
        wall[~((down > WALL_TOP) & (down < GROUND + 1e-6))] = -1
    depth = np.minimum(*(np.where(hit > 0, hit, np.inf) for hit in (ground, wall)))
    depth[depth > 500] = np.inf
    seen = np.where(np.isfinite(depth)[..., None], eye + np.nan_to_num(depth, posinf=0)[..., None] * rays, 3 * rays)
    winter = conditions.get("season") == "winter"
    falling = 10 * (conditions.get("rain", 0) + conditions.get("leaves", 0) + max(conditions.get("snow", 0), winter))
    daylight = 40 + 40 * np.cos((conditions.get("hour", 12) - 12.17) * np.pi / 12)
    blue = np.full(depth.shape, 80 * winter + 50 * conditions.get("fog", 0) + falling + daylight)
    rgb = np.dstack([150 + 90 * np.sin(seen @ (2, 1, 3)), 100 + 90 * np.cos(seen @ (-1, 3, 2)), blue])
    return Footage(
        rgb.astype(np.uint8)[None], depth.astype(np.float32)[None], np.isfinite(depth)[None].astype(np.uint8)
    )


def as_arrays(value):
    """Structs as Colosseum sends them. `Api` builds its maps in wire order."""
    if isinstance(value, dict):
        return [as_arrays(field) for field in value.values()]
    return value


class FakeApi(Api):
    """`faults` maps a fault to True (always), or to the numbers of the scene captures that have it."""

    def __init__(self, settings, render=yard, dialect="airsim-1.8", faults=None):
        super().__init__(settings, render)
        self.dialect, self.faults = dialect, faults or {}
        self.captures, self.previous, self.calls = 0, {}, []
        self.fog_unhidden = False
        self.release = threading.Event()

    def has(self, fault):
        when = self.faults.get(fault, ())
        return when is True or self.captures in when

    def methods(self):
        methods = super().methods()
        if self.dialect in ("airsim-1.4", "cosys"):
            methods["simGetImages"] = lambda requests, vehicle: self.images(requests, vehicle, False)
            methods["simGetCameraInfo"] = lambda camera, vehicle: self.camera_info(camera, vehicle, False)
            methods["simSetCameraFov"] = lambda camera, fov, vehicle: self.set_camera_fov(camera, fov, vehicle, False)
        if self.dialect == "airsim-1.4":
            del methods["getSettingsString"]
        if self.dialect == "cosys":
            methods["getServerVersion"] = lambda: 4
        if self.dialect == "colosseum":
            methods |= self._with_arrays(dict(methods))
        if self.faults.get("car"):
            self.mounts["front_center"] = self.mounts["front_right"]
            if "getSettingsString" in methods:
                methods["getSettingsString"] = lambda: '{"SimMode": "Car"}'
        return methods

    def _with_arrays(self, maps):
        def struct(names, values):
            assert isinstance(values, list), "bad cast"
            return dict(zip(names.split(), values, strict=True))

        def pose(values):
            position, orientation = struct("position orientation", values).values()
            return {
                "position": struct("x_val y_val z_val", position),
                "orientation": struct("w_val x_val y_val z_val", orientation),
            }

        def images(requests, vehicle, external):
            requests = [struct("camera_name image_type pixels_as_float compress", one) for one in requests]
            return [as_arrays(one) for one in self.images(requests, vehicle, external)]

        return {
            "simGetImages": images,
            "simSetVehiclePose": lambda values, teleport, vehicle: self.set_vehicle_pose(pose(values), teleport, ""),
            "simGetVehiclePose": lambda vehicle: as_arrays(maps["simGetVehiclePose"](vehicle)),
            "simGetCameraInfo": lambda camera, vehicle, external: as_arrays(
                self.camera_info(camera, vehicle, external)
            ),
        }

    def set_time(self, enabled, moment, dst, speed, interval, move_sun):
        """AirSim reads the moment with mktime, in its own zone. `hour` is Seattle's standard time."""
        super().set_time(enabled and not self.has("fixed_sun"), moment, dst, speed, interval, move_sun)
        if enabled and "zone" in self.faults:
            local = datetime.fromisoformat(moment).replace(tzinfo=ZoneInfo(self.faults["zone"]))
            seattle = (local.astimezone(UTC) + (timedelta() if dst else local.dst())) - timedelta(hours=8)
            self.hour = seattle.hour + seattle.minute / 60 + seattle.second / 3600

    def enable_weather(self, enabled):
        self.fog_unhidden = True
        super().enable_weather(enabled)

    def set_weather(self, kind, amount):
        self.fog_unhidden = True
        super().set_weather(kind, 0 if kind in self.faults.get("unseen", ()) else amount)

    def set_vehicle_pose(self, pose, ignore_collision, vehicle):
        assert ignore_collision is True
        if self.has("slow_pose"):
            threading.Timer(0.2, super().set_vehicle_pose, (pose, True, vehicle)).start()
        elif not self.has("stale_pose"):
            super().set_vehicle_pose(pose, True, vehicle)

    def images(self, requests, vehicle, external=False):
        if self.dialect == "cosys":
            assert all("annotation_name" in request for request in requests)
        if self.has("hang"):
            self.release.wait()
        if self.has("crash"):
            print("Signal 11 caught.", flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
        responses = [self._spoil(response) for response in super().images(requests, vehicle, external)]
        self.calls.append([(request["camera_name"], request["image_type"]) for request in requests])
        self.captures += requests[0]["image_type"] == 0
        return responses

    def _spoil(self, response):
        scene = response["image_type"] == 0
        field = "image_data_uint8" if scene else "image_data_float"
        key = response["camera_name"], response["image_type"]
        fresh = response[field]
        earlier = self.previous.get(key, fresh)
        if self.has("lag") or (self.has("frozen") and scene):
            response[field] = earlier
        self.previous[key] = response[field] if self.has("frozen") else fresh
        if response["compress"]:
            return response
        if scene:
            pixels = np.frombuffer(response[field], np.uint8).reshape(-1, 3)
            if self.has("rgba"):
                pixels = np.column_stack([pixels[:, ::-1], np.full(len(pixels), 255, np.uint8)])
            if self.has("wind"):  # a tenth of the pixels, other ones each time
                pixels = pixels ^ np.uint8(32) * (np.random.default_rng(self.captures).random((len(pixels), 1)) < 0.1)
            pixels = pixels[:, ::-1] if self.dialect == "cosys" else pixels
            response[field] = (pixels // 64 if self.has("dark") else pixels).tobytes()
        else:
            depth = np.float16(response[field]).astype(float)  # as Unreal reads it
            if self.has("nan_depth"):
                depth[-1] = np.nan
            response[field] = (np.abs(np.sin(depth)) if self.has("grey_depth") else depth).tolist()
        if self.dialect == "airsim-1.4":
            response["image_data_float" if scene else "image_data_uint8"] = [0.0] if scene else b"\0"
        if self.has("empty") or self.has("short"):
            response[field] = response[field][:1]
        if self.has("empty"):
            response["width"] = response["height"] = 0
        return response


def main(plan_file, *arguments):
    plan_file = Path(plan_file)
    plan = json.loads(plan_file.read_text())
    with plan_file.with_name("launches").open("a+") as launches:
        print(
            json.dumps(
                {
                    "pid": os.getpid(),
                    "gpu": os.environ.get("CUDA_VISIBLE_DEVICES"),
                    "arguments": arguments,
                    "variables": seen_variables(),
                }
            ),
            file=launches,
        )
        launches.seek(0)
        faults = plan["launches"][min(len(launches.readlines()), len(plan["launches"])) - 1]
    if "exit" in faults:
        sys.exit(faults["exit"])
    time.sleep(faults.get("slow_start", 0))

    flagged = [one.removeprefix("-settings=") for one in arguments if one.startswith("-settings=")]
    settings = ServedSettings.read(flagged[0] if flagged and plan["dialect"] != "airsim-1.4" else None)
    port = settings.port
    if "other_settings" in faults:
        settings = ServedSettings()
    if "busy_port" in faults:  # a stranger, which exits by itself, gets there first, and AirSim shows a message box
        if os.fork():
            threading.Event().wait()
        os.setsid()
        signal.alarm(20)
        stranger = Server("127.0.0.1", port, FakeApi(ServedSettings(), dialect=plan["dialect"]).methods())
        stranger.process_request = lambda *connection: (stranger.finish_request(*connection), os._exit(0))
        stranger.serve_forever()
    render = yard
    if plan.get("world"):
        render = embedded_render(plan["world"], 0)
    Server("127.0.0.1", port, FakeApi(settings, render, plan["dialect"], faults).methods()).serve_forever()


def seen_variables():
    return {name: os.environ.get(name) for name in ("HOME", "TZ", "SDL_VIDEODRIVER")}


if __name__ == "__main__":
    main(*sys.argv[1:])
