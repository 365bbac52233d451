"""The named arrays of a .npy, .npz, .h5 or .mat file. Nothing in it is ever unpickled."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

from trajectories.errors import InputError

SUFFIXES = (".npy", ".npz", ".h5", ".hdf5", ".mat")
DAMAGE = (OSError, ValueError, EOFError, IndexError, zipfile.BadZipFile, zlib.error, scipy.io.matlab.MatReadError)


class Reversed:
    """An array of a MATLAB v7.3 file, whose axes are stored in reverse, as MATLAB shows it."""

    def __init__(self, stored: h5py.Dataset) -> None:
        self.stored, self.shape, self.dtype = stored, stored.shape[::-1], stored.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self.stored[..., rows].T


@contextmanager
def open_arrays(path: Path) -> Iterator[dict[str, Any]]:
    """Arrays by lower-case name. Those of .npy and HDF5 files stay on disk until their first axis is indexed."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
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
        return stack.enter_context(np.lib.npyio.NpzFile(stack.enter_context(path.open("rb"))))
    if suffix == ".mat" and not h5py.is_hdf5(path):
        return {name: array for name, array in scipy.io.loadmat(path).items() if not name.startswith("__")}
    file = stack.enter_context(h5py.File(path, "r"))
    arrays: dict[str, Any] = {name: np.atleast_1d(value) for name, value in file.attrs.items()}

    def keep(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and not name.startswith("#"):
            arrays[name] = np.atleast_1d(node[()]) if node.ndim == 0 else Reversed(node) if suffix == ".mat" else node

    file.visititems(keep)
    return arrays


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
