"""One pass of a frozen model over a split."""

from collections.abc import Iterable, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from dorsalnet.analyses.baselines import open_model
from dorsalnet.analyses.pooling import central_mean
from dorsalnet.analyses.subject import Subject, on_device
from shards.splits import Dataset
from shards.store import Location
from shards.stream import ClipStream
from train.hardware import pick_device
from train.progress import Watcher

BATCH_PIXELS = 2_000_000


def each_once(dataset: Dataset, device: torch.device) -> ClipStream:
    """Every clip in order, on this rank alone, in batches of about `BATCH_PIXELS`."""
    camera = dataset.camera
    size = max(1, BATCH_PIXELS // (camera.frames * camera.height * camera.width))
    return ClipStream(dataset, size, shuffle=False, device=device, cache=False, rank=0, ranks=1)


def open_subject(model: nn.Module | Location, layers: Iterable[str] | None, device: str) -> Subject:
    """Some layers of a model, or of the one that a name stands for, on a device."""
    opened = model if isinstance(model, nn.Module) else open_model(model)
    return Subject(on_device(opened, pick_device(device)), layers)


def central_features(
    subject: Subject, datasets: Mapping[str, Dataset], watch: Watcher | None
) -> dict[str, dict[str, Tensor]]:
    """By split and layer, (clips, channels): the central mean of the middle frame, as DorsalNet's head reads it."""
    features, done, total = {}, 0, sum(map(len, datasets.values()))
    for split, dataset in datasets.items():
        parts = []
        for batch in each_once(dataset, subject.device):
            parts.append(subject.read(batch["rgb"], lambda layer: central_mean(layer[:, :, layer.shape[2] // 2])))
            done += len(batch["rgb"])
            if watch:
                watch(done, total, "")
        features[split] = {name: torch.from_numpy(np.concatenate([part[name] for part in parts])) for name in parts[0]}
    return features
