"""From a file's axes to ours: a camera that is right-down-forward, in a world that is north-east-down."""

import re

import numpy as np

from trajectories.errors import suggest

DIRECTIONS = {
    "right": (1, 0, 0), "down": (0, 1, 0), "forward": (0, 0, 1),
    "left": (-1, 0, 0), "up": (0, -1, 0), "back": (0, 0, -1),
}  # fmt: skip


def axes_matrix(axes: str) -> np.ndarray:
    """The camera-to-sensor matrix (3, 3) of a sensor whose x, y and z point as in "forward-left-up"."""
    words = re.findall(r"[^\s,-]+", axes.lower())
    for word in words:
        if word not in DIRECTIONS:
            raise ValueError(f"unknown direction {word!r}. {suggest(word, DIRECTIONS)}")
    matrix = np.array([DIRECTIONS[word] for word in words], float)
    if len(words) != 3 or not np.linalg.det(matrix):
        raise ValueError(f'should be three directions at right angles, such as "forward-left-up", not {axes!r}')
    return matrix


def world_matrix(up: str, left_handed: bool) -> np.ndarray:
    """Takes a file's world to ours. North is its x, or its y if x is vertical."""
    down = np.eye(3)["xyz".index(up[-1])] * (1 if up.startswith("-") else -1)
    north = np.eye(3)[int(up[-1] == "x")]
    return np.array([north, np.cross(down, north) * (-1 if left_handed else 1), down])


def aria_mounting() -> np.ndarray:
    """The pose of the wearer's view, between the eyes, in the device frame of first-generation Aria glasses.

    The device frame is the left SLAM camera, which lies on its side and looks 37.5 degrees left and 3 degrees down.
    The figures are those of the makers' CAD model, whose two frame sizes differ by 2 mm.
    """
    from scipy.spatial.transform import Rotation

    device = np.eye(4)
    device[:3, :3] = (
        Rotation.from_euler("YX", [-37.5, -3], degrees=True).as_matrix() @ axes_matrix("down-left-forward").T
    )
    device[:3, 3] = -0.070, -0.002, 0.009
    return np.linalg.inv(device)


def posture_fault(rotations: np.ndarray) -> str | None:
    """How a camera's mean posture differs from that of one held upright, as it does under most wrong axes."""
    right, down, forward = rotations[:, 2].mean(axis=0)  # the world's down, in the camera's axes
    if forward < -0.7 or forward > 0.95:
        return f"look almost straight {'up' if forward < 0 else 'down'}"
    if down <= max(abs(right), 0.1):
        return "be upside down" if -down > abs(right) else "lie on its side"
    return None
