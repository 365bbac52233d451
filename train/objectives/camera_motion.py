"""Tell rotation and heading from a clip as a real camera would have filmed it, through any lens."""

import math
from typing import Literal, get_args

import torch
from pydantic import Field
from torch import Tensor

from dorsalnet import Bins
from dorsalnet.bins import COUNT, COVERAGE
from dorsalnet.camera import contrast
from dorsalnet.camera.egomotion import FlowField
from dorsalnet.camera.head import TARGETS, CameraHead, Reading, heading_angles
from dorsalnet.centre import FRAMES, middle_frames
from shards.dataset import LENS, Batch
from train.metrics import error
from train.objectives.base import Objective, Task, float32
from train.objectives.parts import refilm
from train.objectives.parts.refilm import Shots
from trajectories.errors import InputError
from trajectories.labels import OMEGA

Effect = Literal["shake", "blur", "rolling_shutter", "noise", "exposure_drift", "lens_error"]

FINE_RATE = 0.0005  # rad a frame: the error of rotation that costs 1 in a still camera
FINE_SHARE = 0.04  # of the rate, which is added to that
FINE_HEADING = 0.01  # rad. Above it, the loss of heading grows with the logarithm of its error
GOOD_TRACK = 0.15  # pixels a frame: the error of a track that is half believed
MAX_RATE = 0.2  # rad a frame: the reach of the bins in which `evaluate` measures cross-entropy


class CameraMotion(Objective):
    max_gradient = 8.0  # a rare clip leaves the search balanced between headings, and its gradient would wreck the run

    class Settings(Objective.Settings):
        effects: tuple[Effect, ...] = Field(
            get_args(Effect),
            description="What each step adds to its clips. Blur and the shutter follow rotation alone",
        )

    settings: Settings

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        camera, init = task.training.camera, task.init
        if not task.training.labels or camera.frames < FRAMES or camera.projection != "pinhole":
            raise InputError(f"camera_motion needs a corpus of pinhole clips, of {FRAMES} frames or more.")
        if any(eye.yaw_deg or eye.pitch_deg or any(eye.position) for eye in camera.eyes):
            raise InputError(
                "camera_motion needs the eye's own motion, and with camera.eyes the labels are the head's."
            )
        if self.settings.backbone != "dorsalnet":
            raise InputError(f"camera_motion trains the backbone dorsalnet, not {self.settings.backbone}.")
        lenses = torch.tensor([camera.min_fov_deg or camera.fov_deg, camera.fov_deg])
        low, high = refilm.narrowed(lenses, (camera.height, camera.width)).round().clamp(min=1).tolist()
        if init and init.spec.fov_range_deg:
            low, high = min(low, init.spec.fov_range_deg[0]), max(high, init.spec.fov_range_deg[1])
        rates = Bins(width=2 * MAX_RATE * camera.fps / COUNT, first=-COUNT // 2)
        self.model = task.model(
            head="camera",
            colour="contrast",
            bins={target: rates if target in OMEGA else Bins.paper(target) for target in TARGETS},
            fov_deg=round(math.sqrt(low * high)),
            fov_range_deg=(low, high),
            width=contrast.WIDTH,
            height=contrast.HEIGHT,
            frames=FRAMES,
        )
        if init and init.spec.head == "camera":
            self.model.load_state_dict(init.state_dict())

    def loss(self, batch: Batch) -> Tensor:
        with float32(batch["rgb"]):
            shots = self._shots(batch, refilm.any_grey(self._middle(batch)))
            shots = refilm.refilm(refilm.flip(shots), self.settings.effects)
            frames = refilm.add_borders(refilm.develop(shots.frames, self.settings.effects), contrast.UNSEEN)
        reading = self._read(shots._replace(frames=frames))
        with float32(frames):
            losses = motion_loss, flow_loss, trust_loss, interval_loss
            return torch.stack([loss(reading, shots) for loss in losses]).sum(0).mean()

    def validate(self, batch: Batch) -> dict[str, Tensor]:
        with float32(batch["rgb"]):
            shots = refilm.steady_view(self._shots(batch, contrast.grey(self._middle(batch))))
        reading = self._read(shots)
        errors, fps = _errors(reading, shots), self.model.fps
        scores = {f"mae_{name}": errors[:, n] * (fps if name in OMEGA else 1) for n, name in enumerate(TARGETS)}
        covered = (errors <= reading.motion.log_margins.exp()).float().mean(1)
        return {"loss": motion_loss(reading, shots), "coverage": covered} | scores

    def _middle(self, batch: Batch) -> Tensor:
        return middle_frames(batch["rgb"]).float()

    def _shots(self, batch: Batch, frames: Tensor) -> Shots:
        yaw, pitch = batch["heading_yaw"], batch["heading_pitch"]
        heading = torch.stack([pitch.cos() * yaw.sin(), -pitch.sin(), pitch.cos() * yaw.cos()], 1)
        omega = torch.stack([batch[name] for name in OMEGA], 1) / self.model.fps
        fov_deg = batch[LENS] if LENS in batch else torch.full_like(yaw, self.task.training.camera.fov_deg)
        return Shots(refilm.softened(frames), fov_deg, omega, heading)

    def _read(self, shots: Shots) -> Reading:
        assert isinstance(self.model.head, CameraHead)
        return self.model.head.read(*self.model.camera_inputs(shots.frames), shots.fov_deg)


def motion_loss(reading: Reading, truth: Shots) -> Tensor:
    """Each clip's error of rotation, against what is fine at its rate, and its error of heading."""
    fine = FINE_RATE + FINE_SHARE * truth.omega.norm(dim=1, keepdim=True)
    rotation = ((reading.motion.omega - truth.omega).abs() / fine).mean(1)
    chord = (((reading.motion.heading - truth.heading) ** 2).sum(1) + 1e-6).sqrt()
    return rotation + chord + 0.5 * (chord / FINE_HEADING).log1p()


def flow_loss(reading: Reading, truth: Shots) -> Tensor:
    """How unlikely the layers' flow is, given each clip's true motion. It teaches every cell, and needs no depth.

    Without the rotation, a still point can only stream away from the heading. How fast is taken from its track, if
    that is good.
    """
    cells, guess, parallax = reading[:3]
    away, turn = -cells.to_pixels(truth.heading[..., None]), cells.to_pixels(cells.turned(truth.omega))
    away = away * ((away**2).sum(1, keepdim=True) + 1e-6).rsqrt()
    flow, start = (cells.to_pixels(one) - turn for one in (guess.flow, guess.start))
    good = (1 + parallax.errors.prod(1, keepdim=True) / GOOD_TRACK**2).reciprocal()
    likely = flow.lerp(cells.to_pixels(parallax.flow + cells.turned(parallax.omega)) - turn, good).detach()
    wanted = away * (likely * away).sum(1, keepdim=True).relu()
    miss, start_miss = ((((one - wanted) ** 2).sum(1, keepdim=True) + 1e-4).sqrt() for one in (flow, start))
    return (miss / guess.error + guess.error.log() + start_miss.log1p()).mean((1, 2))


def trust_loss(reading: Reading, truth: Shots) -> Tensor:
    """How unlikely the tracks are under their stated errors, given each clip's true heading."""
    parallax, heading = reading.parallax, truth.heading[:, None]
    field = FlowField(reading.cells.rays, parallax.flow, parallax.gauges)
    fits = field.fit(heading, field.fit(heading, torch.ones_like(parallax.errors[:, :1])).weights().detach())
    # A cell's error across its epipolar line, but for a factor that the lens and the heading set
    errors = parallax.errors.prod(1) * ((heading[:, None] @ parallax.gauges) ** 2 + 1e-6).sum((1, 2)).sqrt()
    return (fits.costs()[:, 0] + (errors / reading.cells.focal[:, 0]).log()).mean(1)


def interval_loss(reading: Reading, truth: Shots) -> Tensor:
    """The quantile loss, which is least when 90% of errors lie within their margins."""
    excess = (_errors(reading, truth).detach() + 1e-7).log() - reading.motion.log_margins
    return torch.maximum(COVERAGE * excess, (COVERAGE - 1) * excess).mean(1)


def _errors(reading: Reading, truth: Shots) -> Tensor:
    """Of each target (B, 5), in rad and rad a frame."""
    angles = error("heading_yaw", heading_angles(reading.motion.heading.detach()), heading_angles(truth.heading))
    return torch.cat([angles, (reading.motion.omega - truth.omega).abs()], 1)
