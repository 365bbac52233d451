"""What was recorded from release 0.1.0, and how. `make.py` stored the results, and the tests repeat the steps."""

import io
import json
import tarfile
from pathlib import Path

import numpy as np
from PIL import Image

import simgen

HERE = Path(__file__).parent / "0.1.0"

_SMALL = {"clips": 3, "camera": {"width": 64, "height": 48, "frames": 3}, "splits": {"val": 0, "test": 0}}
_WEATHER = {"fog": 0.3, "rain": 0.6, "snow": 0.5, "leaves": 0.5, "season": "autumn"}
FRAMES = {
    "default": {"clips": 10},
    "weather": _SMALL | {"environments": [{"world": "forest", "conditions": _WEATHER}]},
    **{
        world: _SMALL | {"environments": [{"world": world}]}
        for world in ("neighborhood", "forest", "blocks", "mountains", "indoor", "dots")
    },
}
PLACES = {"clips": 400, "camera": {"width": 8, "height": 8}}
CORPUS = {
    "clips": 20,
    "shard_size": 6,
    "outputs": ["depth", "flow", "segmentation"],
    "camera": {"width": 16, "height": 16},
}
_TRAINING = {"epochs": 3, "batch_size": 4, "precision": "float32", "device": "cpu"}
RECIPES = {"default": _TRAINING, "paper": _TRAINING | {"recipe": "paper"}, "spatial": _TRAINING | {"head": "spatial"}}


def members(corpus):
    """Every file in a corpus's tars, by name, read with no code of simgen's."""
    found = {}
    for shard in sorted(Path(corpus).glob("*.tar")):
        with tarfile.open(shard) as tar:
            found |= {member.name: tar.extractfile(member).read() for member in tar}
    return dict(sorted(found.items()))


def array(name, data):
    return np.load(io.BytesIO(data)) if name.endswith(".npy") else np.asarray(Image.open(io.BytesIO(data)))


def draw(config, folder):
    """Each clip's first and last frames, its five labels, and its poses at those frames."""
    simgen.generate(folder, config, workers=1, progress=False)
    found = members(folder)
    infos = [json.loads(data) for name, data in found.items() if name.endswith(".json")]
    stacks = np.stack([array(name, data) for name, data in found.items() if name.endswith(".rgb.png")])
    labels = ("heading_yaw", "heading_pitch", "yaw_rate", "pitch_rate", "speed")
    return {
        "rgb": stacks.reshape(len(infos), len(infos[0]["poses"]), -1, *stacks.shape[2:])[:, [0, -1]],
        "labels": np.array([[info[name] for name in labels] for info in infos]),
        "poses": np.array([info["poses"] for info in infos])[:, [0, -1]],
    }


def losses(run):
    lines = [json.loads(line) for line in (Path(run) / "metrics.jsonl").read_text().splitlines()]
    return [[line["train_loss"], line["val_loss"]] for line in lines]
