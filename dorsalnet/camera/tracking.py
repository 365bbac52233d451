"""Refining a guess at the optic flow against the frames, by the steps of Lucas and Kanade (1981).

Each cell of the middle frame is followed backward and forward in time, over a span that doubles. Lengths are in the
pixels of the full-size frames, and the last axis is of N cells.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from dorsalnet.camera.contrast import HEIGHT, WIDTH

CELL = 8  # pixels
ROWS, COLUMNS = HEIGHT // CELL, WIDTH // CELL
DAMPING = 0.004  # added to the mean squared slope, so that a blank cell stays where it was
CACHED_CLIPS = 19  # whose images a CPU can keep near


class Edges(NamedTuple):
    """The eigenvectors and eigenvalues of each cell's structure tensor."""

    normal: Tensor
    """The unit direction (B, 2, N) in which the cell's contrast changes most."""
    strengths: Tensor
    """The mean squared slope (B, 2, N) in that direction, and at right angles to it."""


class Tracks(NamedTuple):
    """The second axis is for the frames `span` before the middle and `span` after it."""

    span: int
    shifts: Tensor
    """From each cell to where it is in those frames (B, 2, 2, N), across and down."""
    mismatch: Tensor
    """The mean squared difference in contrast before the last step (B, 2, N)."""
    step: Tensor
    """The square of that step's length."""
    seen: Tensor
    """The share of the cell that is still in view."""

    def quality(self) -> Tensor:
        """Those three, each at its better and its worse end, and the square of the track's bend (B, 7, N)."""
        signs = torch.stack([self.mismatch, self.step, 1 - self.seen], 2)
        bend = (self.shifts.sum(1) ** 2).sum(1, keepdim=True)
        return torch.cat([torch.minimum(*signs.unbind(1)), torch.maximum(*signs.unbind(1)), bend], 1)

    def errors(self, edges: Edges) -> Tensor:
        """Rough standard errors (B, 2, N) of the flow in pixels a frame, across the edges and along them."""
        mismatch = self.mismatch.mean(1, keepdim=True) + 0.002
        variance = mismatch / (30 * edges.strengths + 1e-4) + self.step.sum(1, keepdim=True)
        return variance.sqrt() / (2 * self.span) / (self.seen[:, :1] * self.seen[:, 1:] + 1e-3)


Parts = TypeVar("Parts", Tracks, Edges)


class Tracking(NamedTuple):
    short: Tracks
    long: Tracks
    edges: Edges


def track(halves: Tensor, clips: Tensor, flow: Tensor) -> Tracking:
    """Tracks over two frames to either side and over four, from a guess at the flow (B, 2, N) in pixels a frame.

    `clips` (B, 9, H, W) and their `halves` hold contrast, with 0 for what is unseen.
    """
    if clips.is_cpu and not torch.compiler.is_compiling() and len(clips) > CACHED_CLIPS:
        pieces = map(track, *(one.split(CACHED_CLIPS) for one in (halves, clips, flow)))
        short, long, edges = zip(*pieces, strict=True)
        return Tracking(_joined(short), _joined(long), _joined(edges))
    coarse, fine = _Template(halves, 1.6), _Template(clips, 1.0)
    shifts = coarse.follow(torch.stack([-flow, flow], 1), 1)
    short = fine.finish(coarse.follow(_doubled(shifts), 2), 2)
    shifts = fine.follow(coarse.follow(_doubled(short.shifts), 4), 4)
    return Tracking(short, fine.finish(shifts, 4), fine.edges())


def centres(like: Tensor) -> Tensor:
    """Of the cells (2, N), across and down from the frame's."""
    lines = (torch.arange(count, device=like.device, dtype=like.dtype) - (count - 1) / 2 for count in (COLUMNS, ROWS))
    return CELL * torch.stack(torch.meshgrid(*lines, indexing="xy")).flatten(1)


def _joined(pieces: Sequence[Parts]) -> Parts:
    fields = zip(*pieces, strict=True)
    return type(pieces[0])._make(torch.cat(field) if isinstance(field[0], Tensor) else field[0] for field in fields)


def _doubled(shifts: Tensor) -> Tensor:
    """Over twice the span. Half of the acceleration is carried on, since a shake does not last."""
    return 2 * shifts + 0.5 * shifts.sum(1, keepdim=True)


class _Template:
    """The middle frames of clips (B, 9, h, w), with what the steps share. A cell's window has a `reach` in cells."""

    def __init__(self, clips: Tensor, reach: float) -> None:
        self.clips, self.image, self.centres = clips, clips[:, 4:5], centres(clips)
        self.pool_rows, self.spread_rows = _tents(ROWS, clips.shape[2], reach, clips)
        self.pool_columns, self.spread_columns = _tents(COLUMNS, clips.shape[3], reach, clips)
        across, down = self.image[..., 2:] - self.image[..., :-2], self.image[..., 2:, :] - self.image[..., :-2, :]
        self.slopes = torch.cat([F.pad(across, (1, 1)), F.pad(down, (0, 0, 1, 1))], 1)
        self.slopes = self.slopes * (self.image.sign().abs() * (clips.shape[3] / WIDTH / 2))
        (xx, yy), xy = self._pool(self.slopes**2).unbind(1), self._pool(self.slopes[:, 0] * self.slopes[:, 1])
        self.structure = xx, xy, yy
        xx, yy = xx + DAMPING, yy + DAMPING
        self.inverse = (torch.stack([yy, -xy, -xy, xx], 1) / (xx * yy - xy**2)[:, None]).unflatten(1, (2, 2))

    def follow(self, shifts: Tensor, span: int) -> Tensor:
        """The shifts after a step."""
        return shifts - self._step(self._differences(shifts, span)[0])

    def finish(self, shifts: Tensor, span: int) -> Tracks:
        """A step, with the signs of how well it went."""
        differences, seen = self._differences(shifts, span)
        step, shares = self._step(differences), self._pool(seen).clamp(max=1)
        return Tracks(span, shifts - step, self._pool(differences**2) / (shares + 1e-3), (step**2).sum(2), shares)

    def edges(self) -> Edges:
        xx, xy, yy = self.structure
        angle, gap = torch.atan2(2 * xy, xx - yy + 1e-9) / 2, ((xx - yy) ** 2 + 4 * xy**2 + 1e-18).sqrt()
        strengths = torch.stack([xx + yy + gap, (xx + yy - gap).relu()], 1) / 2
        return Edges(torch.stack([angle.cos(), angle.sin()], 1), strengths)

    def _pool(self, images: Tensor) -> Tensor:
        return (self.pool_rows @ images @ self.pool_columns.T).flatten(-2)

    def _differences(self, shifts: Tensor, span: int) -> tuple[Tensor, Tensor]:
        x, y = (self.centres + shifts).flatten(0, 1).unflatten(2, (ROWS, COLUMNS)).unbind(1)
        grid = self.spread_rows @ (torch.stack([x * (2 / WIDTH), y * (2 / HEIGHT)], 1) @ self.spread_columns.T)
        frames = self.clips[:, 4 - span : 5 + span : 2 * span].flatten(0, 1)[:, None]
        warped = F.grid_sample(frames, grid.movedim(1, 3), align_corners=False)[:, 0].unflatten(0, (-1, 2))
        seen = warped.detach().sign().abs_()
        return warped.addcmul_(self.image, seen, value=-1), seen

    def _step(self, differences: Tensor) -> Tensor:
        pulls = self._pool(differences[:, :, None] * self.slopes[:, None])
        return (self.inverse[:, None] * pulls[:, :, None]).sum(3)


def _tents(cells: int, pixels: int, reach: float, like: Tensor) -> tuple[Tensor, Tensor]:
    """Matrices that pool a line of pixels into cells with triangular weights, and interpolate cells over pixels."""
    numbers = torch.arange(cells, device=like.device, dtype=like.dtype)
    positions = (torch.arange(pixels, device=like.device, dtype=like.dtype)[:, None] + 0.5) * cells / pixels - 0.5
    before = positions.floor().clamp(0, cells - 2)
    spread = (numbers == before) * (1 - positions + before) + (numbers == before + 1) * (positions - before)
    return F.normalize((reach - (positions - numbers).abs()).relu().T, p=1), spread
