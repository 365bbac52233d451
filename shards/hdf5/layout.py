"""The authors' nodes and split, and their table of motion against our labels.

By their rule the eye travels along (cos A cos E, sin A cos E, sin E) in north-east-down axes, for A = yaw + heading_yaw
and E = pitch + heading_pitch. So a positive E goes down although a positive pitch looks up, and their heading columns
are not the direction of travel that the frames show. Only the pose is common to both conventions.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from shards.manifest import Split
from trajectories.labels import heading_and_speed
from trajectories.paths.straight import Glide, heading_vector
from trajectories.rotations import gaze_rotations

COLUMNS = (
    "x", "y", "z", "yaw", "pitch", "speed", "heading_yaw", "heading_pitch", "rotation_yaw", "rotation_pitch",
)  # fmt: skip
TABLE, VIDEOS, SHORT_VIDEOS, DEPTH = "labels", "videos", "short_videos", "depth"
SHORT_FRAMES = 10
EXACT = 1e-5  # metres and radians, within which a row gives a clip's poses

# What `export` adds, which their loader ignores
NOTES = "simgen"  # a node: each row's key, split, environment, height and conditions, as JSON
CAMERA = "simgen_camera"  # an attribute of the root: fov_deg and fps, as JSON


def split_of(row: int) -> Split:
    """The split that their loader gives a row of a file."""
    return "val" if row % 10 == 4 else "test" if row % 10 == 9 else "train"


def read_row(row: Mapping[str, float], times: np.ndarray) -> tuple[Glide, np.ndarray]:
    """The true motion and camera-to-world poses of a row. The table knows no ground, so the height is 0."""
    azimuth, dip = row["yaw"] + row["heading_yaw"], row["pitch"] + row["heading_pitch"]
    travel = np.array([math.cos(azimuth) * math.cos(dip), math.sin(azimuth) * math.cos(dip), math.sin(dip)])
    direction = math.copysign(1, row["speed"]) * travel @ _gaze(row["yaw"], row["pitch"])
    heading_yaw, heading_pitch, _ = heading_and_speed(direction).tolist()
    motion = Glide(
        heading_yaw=heading_yaw,
        heading_pitch=heading_pitch,
        yaw_rate=row["rotation_yaw"],
        pitch_rate=row["rotation_pitch"],
        speed=abs(row["speed"]),
        height=0,
        gaze_pitch=row["pitch"],
    )
    return motion, motion.poses(np.array([row["x"], row["y"], row["z"]]), row["yaw"], times)


def write_row(info: Mapping[str, Any], times: np.ndarray) -> tuple[float, ...]:
    """The `COLUMNS` from which their rule gives a clip's true poses."""
    poses = np.array(info["poses"])
    right, down, forward = poses[0, :3, :3].T
    yaw = math.remainder(math.atan2(-right[0], right[1]) - info["yaw_rate"] * times[0], math.tau)
    pitch = math.remainder(math.atan2(-forward[2], down[2]) - info["pitch_rate"] * times[0], math.tau)
    north, east, sinking = _gaze(yaw, pitch) @ heading_vector(info["heading_yaw"], info["heading_pitch"])
    heading_yaw = math.remainder(math.atan2(east, north) - yaw, math.tau)
    heading_pitch = math.atan2(sinking, math.hypot(north, east)) - pitch
    location = poses[:, :3, 3].mean(axis=0)
    return *location, yaw, pitch, info["speed"], heading_yaw, heading_pitch, info["yaw_rate"], info["pitch_rate"]


def misfit(row: Mapping[str, float], poses: np.ndarray, times: np.ndarray) -> str | None:
    """What some poses do that a row cannot say, if anything."""
    error = np.abs(read_row(row, times)[1] - poses)
    if np.abs(poses[:, 2, 0]).max() > EXACT:
        return "the camera is rolled"
    if error[:, :3, :3].max() > EXACT:
        return "the gaze turns at a changing rate"
    return "the path curves or changes speed" if error.max() > EXACT else None


def _gaze(yaw: float, pitch: float) -> np.ndarray:
    return gaze_rotations(np.array([yaw]), np.array([pitch]))[0]
