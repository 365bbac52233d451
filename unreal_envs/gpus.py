"""Which GPUs a map may be launched on. Vulkan ignores CUDA_VISIBLE_DEVICES, so Unreal has to be told."""

import os
import subprocess
from itertools import takewhile
from pathlib import Path

from trajectories.errors import InputError


def visible_gpus() -> tuple[int, ...]:
    """The numbers of those in CUDA_VISIBLE_DEVICES, which Ray and SLURM set, or else of all NVIDIA's devices."""
    installed, listed = _installed(), os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        return tuple(range(installed))
    names = takewhile(lambda name: name not in ("", "-1", "NoDevFiles"), map(str.strip, listed.split(",")))
    numbers = tuple(int(name) if name.isdecimal() else _number_of(name) for name in names)
    if installed and not numbers:
        raise InputError(f"CUDA_VISIBLE_DEVICES={listed!r} leaves AirSim no GPU. Change it, or set instance.gpus.")
    return numbers


def _installed() -> int:
    """In a container, these are the devices that it was given."""
    return len(list(Path("/dev").glob("nvidia[0-9]*")))


def _number_of(uuid: str) -> int:
    try:
        uuids = subprocess.check_output(["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], text=True).split()
        return next(number for number, one in enumerate(uuids) if one.startswith(uuid))
    except (OSError, subprocess.CalledProcessError, StopIteration):
        raise InputError(
            f"nvidia-smi lists no GPU {uuid!r}, which CUDA_VISIBLE_DEVICES names. Give numbers there, or set "
            "instance.gpus."
        ) from None
