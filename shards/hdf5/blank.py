"""HDF5 files whose rows are written as plain bytes.

The HDF5 library can crash the process once one of its writes has failed, as on a full disk. So it only lays a file
out, and never hears of a failure. The rows then go to their positions through an ordinary file.
"""

import io
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

Shapes = Mapping[str, tuple[tuple[int, ...], np.typing.DTypeLike]]
"""The shape and type of one row of each node."""


@dataclass(frozen=True)
class Node:
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def write(self, file: IO[bytes], row: int, values: Any) -> None:
        file.seek(self.offset + row * math.prod(self.shape) * self.dtype.itemsize)
        file.write(np.asarray(values, self.dtype).reshape(self.shape).tobytes())


def create_blank(path: Path, rows: int, shapes: Shapes, attributes: Mapping[str, str]) -> dict[str, Node]:
    """Make a file with room for every row of each node, and say where the nodes lie."""
    nodes = {}
    path.parent.mkdir(parents=True, exist_ok=True)
    with _KeepingErrors(path, "w+") as raw, h5py.File(raw, "w") as file:
        for name, (shape, dtype) in shapes.items():
            properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            properties.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
            made = file.create_dataset(name, (rows, *shape), dtype, dcpl=properties)
            nodes[name] = Node(made.id.get_offset(), shape, np.dtype(dtype))
        file.attrs.update({name: np.bytes_(text) for name, text in attributes.items()})
    if raw.error:
        raise raw.error
    return nodes


class _KeepingErrors(io.FileIO):
    """Reports every write as done, and keeps the error of one that was not."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = bytes(data)
        while rest and not self.error:
            rest = rest[self._attempt(super().write, rest) :]
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        return self._attempt(super().truncate, size)

    def _attempt(self, call: Callable[[Any], int], argument: Any) -> int:
        try:
            return call(argument)
        except OSError as error:
            self.error = error
            return 0
