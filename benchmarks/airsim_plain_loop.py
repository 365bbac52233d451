"""The baseline of airsim.py: a plain loop on the official client. It runs in that client's own environment.

It reads a port and its steps as JSON, takes them, and prints what it kept and how long that took.
"""

import hashlib
import json
import sys
import time

import airsim
import numpy as np

job = json.load(sys.stdin)
client = airsim.VehicleClient(ip="127.0.0.1", port=job["port"])
client.ping()
frames, kept = [], []


def capture(wanted):
    requests = [airsim.ImageRequest(camera, kind, kind != airsim.ImageType.Scene, False) for camera, kind in wanted]
    for image in client.simGetImages(requests):
        if image.pixels_as_float:
            airsim.get_pfm_array(image)
        else:
            frames.append(np.frombuffer(image.image_data_uint8, np.uint8).reshape(image.height, -1, 3)[..., ::-1])


start, cpu_start = time.perf_counter(), time.process_time()
for name, what in job["steps"]:
    if name == "move":
        client.simSetVehiclePose(airsim.Pose(airsim.Vector3r(*what[0]), airsim.Quaternionr(*what[1])), True)
    elif name == "capture":
        capture(what)
    else:
        kept.append(hashlib.sha256(np.stack(frames[-what:]).tobytes()).hexdigest())
        frames.clear()
print(
    json.dumps({"seconds": time.perf_counter() - start, "cpu_seconds": time.process_time() - cpu_start, "kept": kept})
)
