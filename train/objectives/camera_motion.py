"""Tell rotation and heading from a clip as a real camera would have filmed it, through any lens."""

import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from dorsalnet import Bins, pyramid
from dorsalnet.bins import COUNT, COVERAGE
from dorsalnet.camera_head import TARGETS, CameraHead, Reading, heading_angles
from dorsalnet.centre import FRAMES, middle_frames
from shards.dataset import LENS, Batch
from train.metrics import error
from train.objectives.base import Objective, Task, float32
from train.objectives.parts import refilm
from train.objectives.parts.refilm import Shots
from trajectories.errors import InputError
from trajectories.labels import OMEGA

Effect = Literal["shake", "blur", "rolling_shutter", "noise", "exposure_drift"]

FINE_RATE = 0.001  # rad a frame: the error of rotation that costs 1 in a still camera
FINE_SHARE = 0.04  # of the rate, which is added to that
MAX_RATE = 0.2  # rad a frame: the reach of the bins in which `evaluate` measures cross-entropy


class CameraMotion(Objective):
    class Settings(Objective.Settings):
        effects: tuple[Effect, ...] = Field(
            ("shake", "blur", "rolling_shutter", "noise", "exposure_drift"),
            description="What each step adds to its clips. Blur and the shutter follow rotation alone",
        )

    settings: Settings

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        camera, init = task.training.camera, task.init
        if not task.training.labels or camera.frames < 2 or camera.projection != "pinhole":
            raise InputError("camera_motion needs a corpus of pinhole clips, of 2 frames or more.")
        if self.settings.backbone != "dorsalnet":
            raise InputError(f"camera_motion trains the backbone dorsalnet, not {self.settings.backbone}.")
        lenses = torch.tensor([camera.min_fov_deg or camera.fov_deg, camera.fov_deg])
        low, high = refilm.narrowed(lenses, (camera.height, camera.width)).round().clamp(min=1).tolist()
        rates = Bins(width=2 * MAX_RATE * camera.fps / COUNT, first=-COUNT // 2)
        self.model = task.model(
            head="camera",
            colour="contrast",
            bins={target: rates if target in OMEGA else Bins.paper(target) for target in TARGETS},
            fov_deg=round(math.sqrt(low * high)),
            fov_range_deg=(low, high),
            width=pyramid.WIDTH,
            height=pyramid.HEIGHT,
            frames=min(camera.frames, FRAMES),
        )
        if init and init.spec.head == "camera":
            self.model.load_state_dict(init.state_dict())

    def loss(self, batch: Batch) -> Tensor:
        with float32(batch["rgb"]):
            shots = self._shots(batch, refilm.any_grey(self._middle(batch)))
            shots = refilm.refilm(refilm.flip(shots), self.settings.effects)
            frames = refilm.add_borders(refilm.develop(shots.frames, self.settings.effects), self.model.spec.fill)
        reading = self._read(shots._replace(frames=frames))
        with float32(frames):
            return (motion_loss(reading, shots) + flow_loss(reading, shots) + interval_loss(reading, shots)).mean()

    def validate(self, batch: Batch) -> dict[str, Tensor]:
        with float32(batch["rgb"]):
            shots = refilm.steady_view(self._shots(batch, pyramid.grey(self._middle(batch))))
        reading = self._read(shots)
        errors, fps = _errors(reading, shots), self.model.fps
        scores = {f"mae_{name}": errors[:, n] * (fps if name in OMEGA else 1) for n, name in enumerate(TARGETS)}
        covered = (errors <= reading.log_margins.exp()).float().mean(1)
        return {"loss": motion_loss(reading, shots), "coverage": covered} | scores

    def _middle(self, batch: Batch) -> Tensor:
        return middle_frames(batch["rgb"]).float()

    def _shots(self, batch: Batch, frames: Tensor) -> Shots:
        yaw, pitch = batch["heading_yaw"], batch["heading_pitch"]
        heading = torch.stack([pitch.cos() * yaw.sin(), -pitch.sin(), pitch.cos() * yaw.cos()], 1)
        omega = torch.stack([batch[name] for name in OMEGA], 1) / self.model.fps
        fov_deg = batch[LENS] if LENS in batch else torch.full_like(yaw, self.task.training.camera.fov_deg)
        return Shots(frames, fov_deg, omega, heading)

    def _read(self, shots: Shots) -> Reading:
        assert isinstance(self.model.head, CameraHead)
        return self.model.head.read(self.model.read(pyramid.pyramid(shots.frames), whole=True), shots.fov_deg)


def motion_loss(reading: Reading, truth: Shots) -> Tensor:
    """Each clip's error of rotation, against what is fine at its rate, and its error of heading."""
    fine = FINE_RATE + FINE_SHARE * truth.omega.norm(dim=1, keepdim=True)
    rotation = ((reading.omega - truth.omega).abs() / fine).mean(1)
    return rotation + 3 * (((reading.heading - truth.heading) ** 2).sum(1) + 1e-4).sqrt()


def flow_loss(reading: Reading, truth: Shots) -> Tensor:
    """How unlikely each clip's flow is, given its true motion. It teaches every cell, and needs no depth.

    Without the rotation, a still point can only stream away from the heading, at a speed that its depth sets.
    """
    rays, heading = reading.rays, truth.heading[:, None]
    away = rays * (rays * heading).sum(2, keepdim=True) - heading
    away = away * ((away**2).sum(2, keepdim=True) + 1e-8).rsqrt()
    rest = reading.flow - torch.linalg.cross(rays, truth.omega[:, None])
    rest = rest - away * (rest * away).sum(2, keepdim=True).relu()
    distance = ((rest**2).sum(2) + 1e-10).sqrt()
    return (distance / reading.flow_error + (reading.flow_error / FINE_RATE).log()).mean(1)


def interval_loss(reading: Reading, truth: Shots) -> Tensor:
    """The quantile loss, which is least when 90% of errors lie within their margins."""
    excess = (_errors(reading, truth).detach() + 1e-7).log() - reading.log_margins
    return torch.maximum(COVERAGE * excess, (COVERAGE - 1) * excess).mean(1)


def _errors(reading: Reading, truth: Shots) -> Tensor:
    """Of each target (B, 5), in rad and rad a frame."""
    angles = error("heading_yaw", heading_angles(reading.heading.detach()), heading_angles(truth.heading))
    return torch.cat([angles, (reading.omega - truth.omega).abs()], 1)
