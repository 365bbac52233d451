"""The baseline of airsim.py: a plain loop on the official client. It runs in that client's own environment.

It reads a port and the paths to try as JSON, records them, and prints what it kept and how long that took.
"""

import hashlib
import json
import sys
import time

import airsim
import numpy as np

job = json.load(sys.stdin)
client = airsim.VehicleClient(ip="127.0.0.1", port=job["port"])
SCENE = airsim.ImageRequest("front_center", airsim.ImageType.Scene, False, False)
DEPTH = airsim.ImageRequest("front_center", airsim.ImageType.DepthPlanar, True, False)
BELOW = airsim.ImageRequest("bottom_center", airsim.ImageType.DepthPlanar, True, False)


def move(position, xyzw):
    client.simSetVehiclePose(airsim.Pose(airsim.Vector3r(*position), airsim.Quaternionr(*xyzw)), True)


def record(path):
    """A clip's frames, or None on a collision."""
    frames = []
    for position, xyzw in path:
        move(position, xyzw)
        scene, depth = client.simGetImages([SCENE, DEPTH])
        rows, columns = depth.height // 4, depth.width // 4
        if airsim.get_pfm_array(depth)[rows:-rows, columns:-columns].min() < 0.5:
            return None
        frames.append(np.frombuffer(scene.image_data_uint8, np.uint8).reshape(scene.height, scene.width, 3)[..., ::-1])
    return np.stack(frames)


kept = []
start = time.perf_counter()
for place, path in job["tries"]:
    move(place, (0, 0, 0, 1))
    airsim.get_pfm_array(client.simGetImages([BELOW])[0])  # one look for the ground
    if path and (frames := record(path)) is not None:
        kept.append(hashlib.sha256(frames.tobytes()).hexdigest())
print(json.dumps({"seconds": time.perf_counter() - start, "kept": kept}))
