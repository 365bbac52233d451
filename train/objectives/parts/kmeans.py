"""K-means on the points' own device, so that a GPU does not wait for the CPU at every epoch."""

import torch
from torch import Tensor

from trajectories.errors import InputError

ITERATIONS = 20
CPU_CHUNK, GPU_CHUNK = 2**20, 2**26  # distances held at once: within the processor's cache, or enough to fill a GPU


def kmeans(points: Tensor, count: int) -> Tensor:
    """Each point's cluster (N,), starting from random points. A cluster that empties keeps its centre."""
    centres = points[torch.randperm(len(points), device=points.device)[:count]]
    clusters = _nearest(points, centres)
    for _ in range(ITERATIONS - 1):
        sizes = clusters.bincount(minlength=len(centres))[:, None]
        sums = torch.zeros_like(centres).index_add_(0, clusters, points)
        centres = torch.where(sizes > 0, sums / sizes, centres)
        before, clusters = clusters, _nearest(points, centres)
        if torch.equal(before, clusters):
            break
    return clusters


def cluster_count(asked: int | None, usual: int, clips: int) -> int:
    if (asked or 0) > clips:
        raise InputError(f"clusters is {asked:,}, more than the {clips:,} training clips. Lower it.")
    return asked or usual


def chunks(rows: Tensor, columns: int) -> tuple[Tensor, ...]:
    """Parts of `rows` whose similarities to that many others fit in memory."""
    return rows.split(max(64, (CPU_CHUNK if rows.is_cpu else GPU_CHUNK) // columns))


def _nearest(points: Tensor, centres: Tensor) -> Tensor:
    offset = -0.5 * centres.square().sum(1)
    return torch.cat([torch.addmm(offset, part, centres.T).max(1).indices for part in chunks(points, len(centres))])
