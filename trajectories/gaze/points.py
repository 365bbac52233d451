"""Choosing a point of the scene to look at."""

import math
from collections.abc import Mapping

import numpy as np

from trajectories.gaze.aim import Head, sight
from trajectories.simulator import Scene

SAME_SURFACE = 0.01  # of a point's distance. AirSim's depth has three digits
DOWN = np.array([0.0, 0, 1])


def choose_point(scene: Scene, head: Head, time: float, values: Mapping[str, float]) -> np.ndarray | None:
    """The point that some drawn values name from the head at some time, or None if that is sky or hidden."""
    _, (eye,), ((yaw,), (pitch,), _) = head.at(np.array([time]))
    yaw = yaw + values["fixation_yaw"]
    if distance := values["fixation_distance"]:
        return _ground_point(scene, eye, eye[:2] + distance * np.array([math.cos(yaw), math.sin(yaw)]))
    direction = sight(yaw, pitch + values["fixation_pitch"])
    reach = scene.raycast(eye, direction)
    return eye + reach * direction if np.isfinite(reach) else None


def is_visible(scene: Scene, eyes: np.ndarray, point: np.ndarray) -> bool:
    """Whether nothing hides a point from any of some positions (n, 3)."""
    distances = np.linalg.norm(point - eyes, axis=1)
    if not len(eyes) or not distances.all():
        return not len(eyes)
    return bool((scene.raycast(eyes, point - eyes) > distances * (1 - SAME_SURFACE)).all())


def _ground_point(scene: Scene, eye: np.ndarray, location: np.ndarray) -> np.ndarray | None:
    point = np.append(location, -scene.ground(*location))
    if _is_first_hit(scene, eye, point):
        return point
    if point[2] > eye[2]:
        return None
    point[2] = eye[2] + scene.raycast([*location, eye[2]], DOWN)  # that was a storey overhead
    return point if _is_first_hit(scene, eye, point) else None


def _is_first_hit(scene: Scene, eye: np.ndarray, point: np.ndarray) -> bool:
    if not np.isfinite(point).all():
        return False
    return bool(abs(scene.raycast(eye, point - eye) / math.dist(eye, point) - 1) < SAME_SURFACE)
