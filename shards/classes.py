"""Class labels: an image's `cls`, or the class that fills most of the centre of a clip's view."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from shards.dataset import ClipDataset
from shards.images import ImageDataset
from shards.splits import Dataset
from trajectories.camera import ALL_EYES
from trajectories.errors import InputError
from trajectories.simulator import OUTSIDE


def class_labels(dataset: Dataset) -> Tensor:
    """Every item's class (N,), or -1 for an image without one. A corpus needs the output "segmentation"."""
    if isinstance(dataset, ImageDataset):
        return dataset.classes
    if dataset.eye == ALL_EYES:
        raise InputError(
            f"A clip's class is what one eye looks at. Choose an eye, such as {dataset.camera.eye_names[0]}."
        )
    segmented = ClipDataset(dataset.locations, dataset.split, ["segmentation"], dataset.eye)

    def label(index: int) -> int:
        return centre_class(segmented.read(index, ["segmentation"])["segmentation"])

    with ThreadPoolExecutor() as pool:
        return torch.tensor(list(pool.map(label, range(len(segmented)))))


def class_names(dataset: Dataset) -> tuple[str, ...]:
    """By id. An image WebDataset has only numbers."""
    return dataset.manifest.classes if isinstance(dataset, ClipDataset) else ()


def centre_class(segmentation: np.ndarray) -> int:
    """The commonest id in the central half of the middle frame of (T, H, W). A tie goes to the lowest."""
    frames, height, width = segmentation.shape
    window = segmentation[frames // 2, height // 4 : height - height // 4, width // 4 : width - width // 4]
    return int(np.bincount(window[window != OUTSIDE]).argmax())
