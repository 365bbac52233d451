"""The grid of cells that the head "camera" reads, seen through each clip's lens."""

import torch
import torch.nn.functional as F
from torch import Tensor

from dorsalnet.camera.contrast import HEIGHT, WIDTH
from dorsalnet.camera.tracking import Tracks, centres


class Cells:
    """For pinholes of some `fov_deg` (B,). Flow (B, 3, N) is the change of the N cells' unit `rays` in a frame."""

    def __init__(self, fov_deg: Tensor) -> None:
        self.focal = WIDTH / 2 / (fov_deg.deg2rad() / 2).tan().view(-1, 1, 1)
        self.centres = centres(fov_deg)
        self.rays = self._rays(self.centres)

    def from_pixels(self, moves: Tensor) -> Tensor:
        """The flow of moves (B, 2, N) across and down."""
        moves = F.pad(moves, (0, 0, 0, 1)) * self.rays[:, 2:] / self.focal
        return moves - self.rays * (self.rays * moves).sum(1, keepdim=True)

    def to_pixels(self, flow: Tensor) -> Tensor:
        depth = self.rays[:, 2:]
        return (flow[:, :2] - self.rays[:, :2] / depth * flow[:, 2:]) * self.focal / depth

    def squared_pixels(self, flow: Tensor) -> Tensor:
        """The square of its length in the frame (B, 1, N)."""
        return (self.to_pixels(flow) ** 2).sum(1, keepdim=True)

    def gauges(self, normal: Tensor | None = None) -> Tensor:
        """Matrices (B, 2, 3, N) that give a flow's pixels along unit normals (B, 2, N), and at right angles to them."""
        depth = self.rays[:, 2:]
        x, y = (torch.ones_like(depth), torch.zeros_like(depth)) if normal is None else normal.chunk(2, 1)
        axes = torch.stack([torch.cat([x, y], 1), torch.cat([-y, x], 1)], 1)
        inward = -(axes * (self.rays[:, :2] / depth)[:, None]).sum(2, keepdim=True)
        return torch.cat([axes, inward], 2) * (self.focal / depth)[:, None]

    def turned(self, omega: Tensor) -> Tensor:
        """The flow of a rotation (B, 3)."""
        return torch.linalg.cross(self.rays, omega[..., None], dim=1)

    def flow(self, tracks: Tracks) -> tuple[Tensor, Tensor]:
        """The midpoints of the tracks' rays, and their flow. For any rotation, that is `midpoint x omega` (Cayley)."""
        earlier, later = (self._rays(self.centres + shifts) for shifts in tracks.shifts.unbind(1))
        return (earlier + later) / 2, (later - earlier) / (2 * tracks.span)

    def off_centre(self) -> Tensor:
        """How far each cell is toward the frame's nearest edge (B, 1, N), from 0 to 1."""
        shares = torch.maximum(self.centres[0].abs() * 2 / WIDTH, self.centres[1].abs() * 2 / HEIGHT)
        return shares.expand_as(self.rays[:, :1])

    def _rays(self, points: Tensor) -> Tensor:
        rays = F.pad(points / self.focal, (0, 0, 0, 1), value=1.0)
        return rays * (rays**2).sum(1, keepdim=True).rsqrt()
