"""Small corpora that need no renderer: gratings that drift as a turning head would see them."""

import numpy as np

from shards.clip import Clip, clip_key, describe
from shards.manifest import Manifest
from shards.store import Store
from shards.tar import write_shard
from trajectories.camera import Camera
from trajectories.distributions import stream
from trajectories.motion import MotionSettings


def drifting(motion, camera, rng):
    t, y, x = np.meshgrid(camera.times, np.arange(camera.height), np.arange(camera.width), indexing="ij")
    x, y = x + 60 * motion.yaw_rate * t, y - 60 * motion.pitch_rate * t
    waves = sum(np.sin(kx * x + ky * y + 9 * phase) for kx, ky, phase in rng.normal(0, 0.5, (6, 3)))
    return np.clip(123 + 30 * waves[..., None] * rng.uniform(0.5, 1, 3), 0, 255).astype(np.uint8)


def make_corpus(folder, train=40, val=8, test=8, *, shard=16, codec="png", camera=(), motion=(), depth=False, seed=0):
    camera = Camera.parse({"width": 16, "height": 16, "frames": 5} | dict(camera))
    motions = MotionSettings.parse(dict(motion))
    poses = np.tile(np.eye(4), (camera.frames, 1, 1))

    def clip(split, index):
        drawn = motions.sample(seed, split, index)
        rgb = drifting(drawn, camera, stream(seed, split, index))
        info = describe(drawn.labels, camera, poses, ("town", "wood")[index // 4 % 2], {})
        outputs = {"depth": np.full(rgb.shape[:3], index, np.float32)} if depth else {}
        return Clip(clip_key(split, index), info, {"rgb": rgb} | outputs)

    folder.mkdir(exist_ok=True)
    store = Store(folder)
    shards = [
        write_shard(store, split, start // shard, (clip(split, i) for i in range(count)[start : start + shard]), codec)
        for split, count in {"train": train, "val": val, "test": test}.items()
        for start in range(0, count, shard)
    ]
    config = {"camera": camera.model_dump(), "outputs": ["depth"] * depth, "codec": codec}
    Manifest(complete=True, config=config, shards=shards).write(store)
    return folder
