"""What this process may use of the machine that it runs on."""

from trajectories.errors import InputError, require_extra


def cores() -> int:
    """The cores within the affinity mask (SLURM, taskset) and the CPU quota (containers)."""
    import joblib

    return joblib.cpu_count()


def gpus() -> int:
    require_extra("cuda", "Rendering on a GPU", "numba_cuda")
    from numba import cuda

    if not cuda.is_available():
        raise InputError('device = "cuda" needs an NVIDIA GPU and its driver, and none was found. Use --device cpu.')
    return len(cuda.gpus)
