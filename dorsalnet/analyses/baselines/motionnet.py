"""MotionNet's architecture (Rideaux and Welchman, 2020), trained here to name the velocity of a sliding patch."""

import logging
import math
import os

import cv2
import numpy as np
import platformdirs
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dorsalnet.analyses.progress import steps
from dorsalnet.analyses.subject import CONTRAST, GREY

log = logging.getLogger(__name__)

CACHED = "motionnet-1.safetensors"  # change the number along with the recipe
PATCH, FRAMES, PICTURE = 32, 6, 256
VELOCITIES = np.outer(np.geomspace(0.5, 4, 8), np.exp(2j * np.pi * np.arange(8) / 8)).ravel()  # px a frame, y up
STEPS, BATCH = 800, 32


class MotionNet(nn.Module):
    """`v1` is 128 rectified filters over space and time, and `mt` is a softmax over 64 velocities."""

    def __init__(self) -> None:
        super().__init__()
        self.v1 = nn.Conv3d(1, 128, FRAMES, padding=3)
        self.mt = nn.Conv3d(128, len(VELOCITIES), (1, 27, 27), stride=(1, 9, 9), padding=(0, 17, 17))

    def layers(self, clips: Tensor, names: list[str] | None = None) -> dict[str, Tensor]:
        v1 = self.v1(((clips - GREY) / CONTRAST).mean(-1)[:, None])[:, :, :-1].relu()
        return {"v1": v1} if names == ["v1"] else {"v1": v1, "mt": self.mt(v1).softmax(1)}

    def forward(self, clips: Tensor) -> dict[str, Tensor]:
        return self.layers(clips)

    def patch_logits(self, patches: Tensor) -> Tensor:
        """Logits (B, 64) of patches (B, 6, 32, 32) in units of contrast, each of which just fills an `mt` unit."""
        v1 = F.conv2d(patches, self.v1.weight[:, 0], self.v1.bias).relu()
        return F.linear(v1.flatten(1), self.mt.weight.flatten(1), self.mt.bias)


def trained_motionnet() -> MotionNet:
    """The network as `train_motionnet` leaves it. It is trained on first use and kept in the user's cache."""
    path = platformdirs.user_cache_path("simgen", ensure_exists=True) / CACHED
    if not path.exists():
        log.info("Training MotionNet, once, for %s", path)
        partial = path.with_suffix(f".{os.getpid()}.partial")
        partial.write_bytes(safetensors.torch.save(train_motionnet().state_dict()))
        partial.replace(path)
    with torch.device("meta"):
        network = MotionNet()
    network.load_state_dict(safetensors.torch.load_file(path), assign=True)
    return network


@torch.enable_grad()
def train_motionnet(iterations: int = STEPS) -> MotionNet:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        network = MotionNet()
        nn.init.normal_(network.v1.weight, std=0.005)  # small, so that what is learnt outgrows it
    rng = np.random.default_rng(0)
    pictures = [dead_leaves(rng) for _ in range(32)]
    optimiser = torch.optim.Adam([{"params": layer.parameters()} for layer in network.children()], fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [3e-3, 1e-4], total_steps=iterations)
    for _ in steps(range(iterations), "Training MotionNet"):
        patches, velocities = sliding_patches(pictures, BATCH, rng)
        optimiser.zero_grad()
        F.cross_entropy(network.patch_logits(patches), velocities).backward()
        optimiser.step()
        schedule.step()
    return network


def dead_leaves(rng: np.random.Generator) -> np.ndarray:
    """A picture of grey discs that hide one another, with sizes that give it a photograph's edges and spectrum."""
    side, smallest, largest = 2 * PICTURE, 4, 120
    canvas = np.zeros((side, side), np.float32)
    for radius in rng.uniform(largest**-2, smallest**-2, 8000) ** -0.5:  # a density of 1 / radius**3
        cv2.circle(canvas, rng.integers(side, size=2).tolist(), round(radius), rng.uniform(-1.5, 1.5), cv2.FILLED)
    return cv2.resize(canvas, (PICTURE, PICTURE), interpolation=cv2.INTER_AREA)


def sliding_patches(pictures: list[np.ndarray], count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Patches (count, 6, 32, 32) whose content slides, and the index of each one's velocity."""
    labels = rng.integers(len(VELOCITIES), size=count)
    margin = PATCH // 2 + math.ceil(FRAMES * abs(VELOCITIES).max())
    patches = []
    for velocity in VELOCITIES[labels]:
        picture, (x, y) = pictures[rng.integers(len(pictures))], rng.uniform(margin, PICTURE - margin, 2)
        positions = [(x - t * velocity.real, y + t * velocity.imag) for t in range(FRAMES)]
        patches.append([cv2.getRectSubPix(picture, (PATCH, PATCH), position) for position in positions])
    return torch.from_numpy(np.array(patches)), torch.from_numpy(labels)
