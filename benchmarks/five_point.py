"""The classical peer of `simgen predict`: Lucas-Kanade tracks and OpenCV's five-point fit, at 320 pixels across."""

from collections import deque

import cv2
import numpy as np

WIDTH = 320
# A threshold of 1 pixel is quicker but has a far higher heading error. RANSAC and LMEDS are less accurate.
CORNERS, REFILL, WINDOW, THRESHOLD, METHOD = 300, 4, 15, 0.5, cv2.USAC_MAGSAC


def estimate(frames, lens, span=4):
    """Columns like `predict`'s, from the tracks over `span` steps around each frame. Each corner is followed once."""
    times, rows, before, history = [], [], None, deque(maxlen=span + 1)
    for seconds, pixels, _ in frames:
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        if before is None:
            shrink = min(1, WIDTH / grey.shape[1])
            focal, to_plane = _calibration(lens, grey.shape, shrink)
        if shrink < 1:
            grey = cv2.resize(grey, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        here = history[-1] if history else np.empty((0, 2), np.float32)
        if len(here):
            here, found, _ = cv2.calcOpticalFlowPyrLK(before, grey, here, None, winSize=(WINDOW, WINDOW))
            kept = (found.ravel() > 0) & ((here >= 0) & (here < grey.shape[::-1])).all(1)
            here, history = here[kept], deque((positions[kept] for positions in history), span + 1)
        if len(times) % REFILL == 0 and len(here) < CORNERS:
            new = _corners(grey, here)
            here = np.vstack([here, new])
            history = deque((np.vstack([positions, new * np.nan]) for positions in history), span + 1)
        history.append(here)
        times.append(seconds)
        before = grey
        if len(history) > span:
            whole = np.isfinite(history[0][:, 0])
            turn, heading = _fit(history[0][whole], here[whole], to_plane, focal)
            rows.append([*turn / (seconds - times[-1 - span]), *heading])
    x, y, z, right, down, forward = np.pad(rows, ((span // 2, span - span // 2), (0, 0)), "edge").T
    heading = {"heading_yaw": np.arctan2(right, forward), "heading_pitch": np.arctan2(-down, np.hypot(right, forward))}
    return {"time": np.array(times), "omega_x": x, "omega_y": y, "omega_z": z} | heading


def _calibration(lens, size, shrink):
    """The focal length of the shrunken frames, and a function from their pixels to the plane at depth 1."""
    fx, fy, cx, cy = lens.intrinsics_at(size)
    matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    undistort = cv2.fisheye.undistortPoints if lens.projection == "fisheye" else cv2.undistortPoints
    terms = np.array(lens.distortion or [0.0] * 4)
    return fx * shrink, lambda points: undistort((points[:, None] + 0.5) / shrink - 0.5, matrix, terms).reshape(-1, 2)


def _corners(grey, known):
    free = np.full(grey.shape, 255, np.uint8)
    free[tuple(known.astype(int).T[::-1])] = 0
    found = cv2.goodFeaturesToTrack(grey, CORNERS - len(known), 0.01, 6, mask=cv2.erode(free, np.ones((9, 9))))
    return np.empty((0, 2), np.float32) if found is None else found.reshape(-1, 2)


def _fit(first, last, to_plane, focal):
    """The camera's turn, and its direction of travel halfway. Where the fit fails, it is said to go straight on."""
    if len(first) >= 8:
        first, last = to_plane(first), to_plane(last)
        essential, inliers = cv2.findEssentialMat(first, last, np.eye(3), METHOD, 0.999, THRESHOLD / focal)
        if essential is not None:
            *rotations, shift = cv2.decomposeEssentialMat(essential[:3])
            rotation, shift = max(rotations, key=np.trace), shift.ravel()  # the other is half a turn away
            a, b = (np.c_[positions, np.ones(len(positions))][inliers.ravel() > 0] for positions in (first, last))
            in_front = -(np.cross(b, a @ rotation.T) * np.cross(b, shift)).sum()
            turn = cv2.Rodrigues(rotation.T)[0].ravel()
            return turn, cv2.Rodrigues(turn / 2)[0] @ -shift * np.copysign(1, in_front)
    return np.zeros(3), np.array([0.0, 0, 1])
