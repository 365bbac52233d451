"""The numbers of a clip that a head can learn."""

from collections.abc import Iterable

import torch

from shards.dataset import ClipDataset
from trajectories.errors import InputError

UNITS = {
    **dict.fromkeys(("heading_yaw", "heading_pitch"), "rad"),
    **dict.fromkeys(("yaw_rate", "pitch_rate", "omega_x", "omega_y", "omega_z"), "rad/s"),
    "speed": "m/s",
}
"""Of the labels of motion. Other targets are in the units that the corpus gives them."""

SIDED = ("heading_yaw", "yaw_rate", "omega_y", "omega_z")
"""The labels whose sign a mirror changes."""


def add_targets(dataset: ClipDataset, targets: Iterable[str]) -> None:
    """Put numbers such as "conditions.fog" among a dataset's labels, and so in its batches."""
    for name in targets:
        if name not in dataset.labels:
            column = dataset.column(name)
            if column.dtype.kind not in "fiub" or not (values := torch.tensor(column.astype("f4"))).isfinite().all():
                raise InputError(f"A target must be a number in every clip, and {name} in {dataset.store} is not.")
            dataset.labels[name] = values
