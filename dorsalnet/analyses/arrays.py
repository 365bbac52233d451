"""The named arrays of a .npy, .npz, .h5 or .mat file. Nothing in it is ever unpickled."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
import scipy.sparse

from trajectories.errors import InputError, require_file

SUFFIXES = (".npy", ".npz", ".h5", ".hdf5", ".mat")
DAMAGE = (OSError, ValueError, EOFError, IndexError, zipfile.BadZipFile, zlib.error, scipy.io.matlab.MatReadError)


PICKLED = np.empty((), object)
"""Stands for an array of Python objects in a .npz file."""

Arrays = Mapping[str, Any]


class Transposed:
    """An array on disk with its axes in another order. Only the first can be indexed."""

    def __init__(self, stored: h5py.Dataset, order: Sequence[int]) -> None:
        self.stored, self.order, self.dtype = stored, list(order), stored.dtype
        self.shape = tuple(stored.shape[axis] for axis in order)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> np.ndarray:
        if isinstance(rows, int | np.integer):
            return self[[rows]][0]
        return self.stored[(slice(None),) * self.order[0] + (rows,)].transpose(self.order)


def transposed(array: Any, order: Sequence[int]) -> Any:
    """`array.transpose(order)`, without reading an array that is on disk."""
    if isinstance(array, Transposed):
        return Transposed(array.stored, [array.order[axis] for axis in order])
    return array.transpose(order) if isinstance(array, np.ndarray) else Transposed(array, order)


@contextmanager
def open_arrays(path: Path) -> Iterator[dict[str, Any]]:
    """Arrays by lower-case name. Those of .npy and HDF5 files stay on disk until their first axis is indexed."""
    require_file(path)
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} is not one of: {', '.join(SUFFIXES)}.")
    with ExitStack() as stack:
        try:
            arrays = {name.strip().lower(): array for name, array in _open(path, stack).items()}
        except DAMAGE as error:
            raise InputError(f"{path} is not a whole {path.suffix} file of plain arrays: {error}") from None
        yield arrays


def _open(path: Path, stack: ExitStack) -> Mapping[str, Any]:
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return {"movie": np.lib.format.open_memmap(path, "r")}
    if suffix == ".npz":
        archive = stack.enter_context(np.lib.npyio.NpzFile(stack.enter_context(path.open("rb"))))
        return {name: _member(archive, name) for name in archive}
    if suffix == ".mat" and not h5py.is_hdf5(path):
        return dict(_fields({name: one for name, one in scipy.io.loadmat(path).items() if not name.startswith("__")}))
    file = stack.enter_context(h5py.File(path, "r"))
    arrays: dict[str, Any] = {name: np.atleast_1d(value) for name, value in file.attrs.items()}

    def keep(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and not name.startswith("#"):
            if node.ndim == 0:
                arrays[name] = np.atleast_1d(node[()])
            else:  # MATLAB v7.3 stores the axes in reverse
                arrays[name] = Transposed(node, range(node.ndim)[::-1]) if suffix == ".mat" else node

    file.visititems(keep)
    return arrays


def _member(archive: np.lib.npyio.NpzFile, name: str) -> np.ndarray:
    try:
        return np.asarray(archive[name])
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        return PICKLED


def _fields(variables: Arrays, prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """MATLAB's variables, with a struct's fields named as HDF5 would: `struct/field`."""
    for name, value in variables.items():
        if value.dtype.names and value.size == 1:
            yield from _fields({field: value[field].item() for field in value.dtype.names}, f"{prefix}{name}/")
        else:
            yield prefix + name, value.toarray() if scipy.sparse.issparse(value) else value


def numbers(arrays: Mapping[str, Any], name: str) -> np.ndarray:
    """One of the arrays, which must be there and be numeric, as floats."""
    if name not in arrays:
        raise InputError(f"`{name}` is missing. The file holds: {', '.join(arrays) or 'nothing'}.")
    if arrays[name].dtype.kind not in "biuf":
        raise InputError(f"`{name}` must be a plain array of numbers, not of {arrays[name].dtype}.")
    return np.array(arrays[name][:] if arrays[name].shape else arrays[name], np.float64, ndmin=1)


def scalar(arrays: Mapping[str, Any], name: str) -> float:
    values = numbers(arrays, name)
    if values.size != 1 or not np.isfinite(values).all():
        raise InputError(f"`{name}` must be one finite number.")
    return values.item()
