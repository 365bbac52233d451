"""An ordinary image WebDataset, as clips of one frame."""

import hashlib
import io
import re
import tarfile
from collections.abc import Iterator
from typing import IO, Any, NamedTuple, cast

import cv2
import numpy as np
import torch
from torch import Tensor

from shards.manifest import MANIFEST, parse_split
from shards.store import Location, Store
from trajectories.camera import Camera
from trajectories.errors import InputError

IMAGE_FIELDS = ("jpg", "jpeg", "png", "webp")
SPLIT_WORDS = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
LARGEST_DEFAULT_SIZE, SIZED_BY = 112, 32  # pixels, and the first images that are looked at
MAX_CLASSES = 100_000
UNLABELLED = -1


class Tar(NamedTuple):
    store: Store
    name: str


class ImageDataset:
    """The `jpg`, `png` or `webp` images of one split of a folder of tars, each with a `cls` or without.

    Every image's middle square is scaled to `size` pixels. By default that is the images' own size, up to 112.
    """

    def __init__(self, corpus: Location, split: str = "train", size: int | None = None) -> None:
        self.store, self.split = Store(corpus), parse_split(split)
        self._tars = (tars := find_tars(self.store)).get(self.split, [])
        self.remote = self.store.remote
        self.splits = tuple(tars)
        """The splits that the folder has."""
        found = [(key, (number, *rest)) for number, tar in enumerate(self._tars) for key, rest in _index(tar)]
        if not found:
            raise InputError(f"{self.store} has no {self.split} images. Name their tars like {self.split}-000000.tar.")
        self.keys = np.array([key.encode(errors="replace") for key, _ in found])
        table = np.array([numbers for _, numbers in found])
        self._extents, self.classes = table[:, :3], torch.tensor(table[:, 3])  # tar, offset and size; then the class
        self.labels: dict[str, Tensor] = {}
        """Images have no motion."""
        self.entries: dict[str, Tensor | np.ndarray] = {}
        first = range(min(len(self), SIZED_BY))
        size = size or min(max(2, *(min(self._decode(index).shape[:2]) for index in first)), LARGEST_DEFAULT_SIZE)
        self.camera = Camera(width=size, height=size, frames=1)
        self.arrays: dict[str, tuple[tuple[int, ...], torch.dtype]] = {"rgb": ((1, size, size, 3), torch.uint8)}

    def __len__(self) -> int:
        return len(self._extents)

    def read(self, index: int) -> dict[str, np.ndarray]:
        """Decode one image. Threads may call this at once."""
        image, size = self._decode(index), self.camera.width
        side = min(image.shape[:2])
        top, left = ((n - side) // 2 for n in image.shape[:2])
        smoothing = cv2.INTER_AREA if side > size else cv2.INTER_LINEAR
        square = cv2.resize(image[top : top + side, left : left + side], (size, size), interpolation=smoothing)
        return {"rgb": square[None]}

    def identity(self) -> dict[str, Any]:
        """A digest of the images' keys, sizes and classes. Their pixels are not read."""
        parts = self.keys, self._extents, self.classes.numpy()
        return {"sha256": hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest(), "clips": len(self)}

    def _decode(self, index: int) -> np.ndarray:
        number, offset, size = self._extents[index].tolist()
        store, name = self._tars[number]
        data = store.read(name, offset, size)
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB) if data else None
        if image is None:
            raise InputError(f"{self.keys[index].decode()!r} in {name} in {store} is not an image. Replace it.")
        return image


def find_tars(store: Store) -> dict[str, list[Tar]]:
    """Tars by split: that of their subfolder, or of the last such word in their name. Unnamed, all are for training."""
    tars: dict[str, list[Tar]] = {}
    for name in sorted(store.sizes()):
        if split := SPLIT_WORDS.get(name.lower()):
            inner = Store(f"{store}/{name}")
            tars.setdefault(split, []).extend(Tar(inner, file) for file in sorted(inner.sizes()) if _is_tar(file))
        elif _is_tar(name):
            named = [SPLIT_WORDS[word] for word in re.findall("[a-z]+", name.lower()) if word in SPLIT_WORDS]
            tars.setdefault(named[-1] if named else "", []).append(Tar(store, name))
    tars = {split: found for split, found in tars.items() if found}
    if "" in tars and len(tars) > 1:
        raise InputError(f"{tars[''][0].name} in {store} names no split, though others do. Add train, val or test.")
    return {"train": tars[""]} if "" in tars else tars


def _is_tar(name: str) -> bool:
    return name.lower().endswith(".tar") and not name.startswith(".")


def _index(tar: Tar) -> Iterator[tuple[str, tuple[int, int, int]]]:
    """Each image's key, offset, size and class."""
    images: dict[str, tuple[int, int]] = {}
    classes: dict[str, int] = {}
    try:
        with tar.store.open(tar.name) as file, tarfile.open(fileobj=file, mode="r:") as opened:
            for member in filter(tarfile.TarInfo.isfile, opened):
                folder, slash, name = member.name.removeprefix("./").rpartition("/")
                stem, _, field = name.partition(".")
                key, field = folder + slash + stem, field.lower()
                if stem and field in IMAGE_FIELDS:
                    if key in images:
                        raise ValueError(f"{key!r} has two images")
                    images[key] = member.offset_data, member.size
                elif stem and field == "cls":
                    classes[key] = _class(key, cast(IO[bytes], opened.extractfile(member)).read(100))
            if file.seek(0, io.SEEK_END) < opened.offset + tarfile.BLOCKSIZE or any(_block(file, opened.offset)):
                raise ValueError("it is cut short or damaged")  # tarfile takes either for the end
    except (ValueError, tarfile.TarError) as error:
        raise InputError(f"Cannot use {tar.name} in {tar.store} as a plain tar of images: {error}.") from None
    if not images:
        raise InputError(
            f"{tar.store} is not a corpus: it has no {MANIFEST}, and {tar.name} has no KEY.jpg, KEY.png or KEY.webp."
        )
    if orphans := classes.keys() - images.keys():
        raise InputError(f"{min(orphans)!r} in {tar.name} in {tar.store} has a class but no jpg, png or webp image.")
    return ((key, (*extent, classes.get(key, UNLABELLED))) for key, extent in images.items())


def _block(file: IO[bytes], offset: int) -> bytes:
    file.seek(offset)
    return file.read(tarfile.BLOCKSIZE)


def _class(key: str, data: bytes) -> int:
    text = data.decode("utf-8-sig", "replace").strip()
    if not (re.fullmatch("-1|[0-9]+", text) and int(text) < MAX_CLASSES):
        raise ValueError(f"{key}.cls holds {text!r}, not a whole number from 0 to {MAX_CLASSES - 1:,} or -1 for none")
    return int(text)
