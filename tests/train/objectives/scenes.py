"""Small labelled data that needs no renderer."""

import io
import tarfile

import cv2
import numpy as np

from shards.clip import Clip, clip_key, describe
from shards.manifest import Manifest
from shards.store import Store
from shards.tar import write_shard
from trajectories.camera import Camera
from trajectories.distributions import stream
from trajectories.motion import MotionSettings

KINDS = (1, 3, 5)  # ground, building and foliage


def stripes(kind, rng, frames=1, side=16):
    """Drifting stripes whose direction and colour tell their kind, brighter toward the bottom and the right."""
    t, y, x = np.meshgrid(range(frames), range(side), range(side), indexing="ij")
    wave = np.sin(rng.uniform(0.8, 1.4) * (x, y, x + y)[kind] + rng.normal() * t + rng.uniform(0, 7))
    pixels = (50 + (70 * y + 30 * x) / side + 40 * wave)[..., None] + 50 * np.eye(3)[kind] + rng.uniform(0, 10, 3)
    return pixels.astype(np.uint8)


def make_scenes(folder, counts, relabel=lambda split, index, kind: kind, side=16):
    """A corpus with depth and segmentation. Its keys run backward, so that no key is its clip's index."""
    camera, motions = Camera(width=side, height=side, frames=9), MotionSettings()

    def clip(split, index):
        rgb = stripes(index % 3, stream(split, index), camera.frames, side)
        depth = 300 - rgb.mean(3, dtype=np.float32)
        depth[:, :3] = np.inf
        classes = np.where(np.isinf(depth), 0, KINDS[relabel(split, index, index % 3)]).astype(np.uint8)
        info = describe(motions.sample(0, split, index).labels, camera, np.tile(np.eye(4), (9, 1, 1)), "stripes", {})
        arrays = {"rgb": rgb, "depth": depth, "segmentation": classes}
        return Clip(clip_key(split, counts[split] - 1 - index), info, arrays)

    folder.mkdir(exist_ok=True)
    store = Store(folder)
    shards = [write_shard(store, split, 0, (clip(split, i) for i in range(n)), "png") for split, n in counts.items()]
    config = {"camera": camera.model_dump(), "outputs": ["depth", "segmentation"]}
    Manifest(complete=True, config=config, shards=shards).write(store)
    return folder


def write_tar(path, members):
    """Members are bytes, or RGB arrays to be encoded as their name says."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as tar:
        for name, data in members.items():
            if isinstance(data, np.ndarray):
                data = cv2.imencode(name[name.rindex(".") :], data[..., ::-1] if data.ndim == 3 else data)[1].tobytes()
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))


def make_images(folder, counts, relabel=lambda split, index, kind: kind):
    for split, count in counts.items():
        members = {}
        for index in range(count):
            members[f"{split}{index}.png"] = stripes(index % 3, stream(split, index))[0]
            members[f"{split}{index}.cls"] = b"%d" % relabel(split, index, index % 3)
        write_tar(folder / f"{split}-000000.tar", members)
    return folder


def settings_for(name, **optional):
    """For a run of 3 steps an epoch on 23 clips, with those of the optional keys that the objective has."""
    from train.objectives import OBJECTIVES
    from train.run.plan import NEED_A_BANK

    keys = [*OBJECTIVES[name].Settings.model_fields, *["warm_up"] * (name in NEED_A_BANK)]
    optional = {key: value for key, value in ({"labelled": 0.5} | optional).items() if key in keys}
    return {"objective": name, "batch_size": 8, "device": "cpu"} | optional
