"""Two slow ways to see what a unit prefers: reverse correlation with dots, and an optimised movie."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dorsalnet.analyses.physiology.electrode import centre, record
from dorsalnet.analyses.physiology.stimuli import Size, dot_paths, draw_dots, grid_field
from dorsalnet.analyses.progress import steps
from dorsalnet.analyses.subject import Subject
from trajectories.errors import InputError

CELL = 4  # pixels between the independent vectors of a random field
FIELD_SD = 50  # in the paper's units, which decide how much the logarithm compresses
FIELD_UNIT = 1.04 / FIELD_SD  # pixels a frame
BATCH = 32
JITTER = 6  # pixels


def reverse_correlation(subject: Subject, window: Size, clips: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The local motion that drives each unit: complex vectors (units, rows, columns), y up, over the whole screen."""
    grid = [math.ceil(side / CELL) for side in subject.size]
    batches = math.ceil(clips / BATCH)
    maps: dict[str, np.ndarray] = {}
    for _ in steps(range(batches), "Reverse correlation"):
        fields = rng.normal(0, FIELD_SD, (BATCH, *grid, 2)) @ [1, 1j]
        paths = dot_paths(grid_field(fields * FIELD_UNIT, subject.size), BATCH, subject.size, 16, 5, rng)
        compressed = fields / abs(fields) * np.log1p(abs(fields))
        for name, courses in record(subject, draw_dots(paths, window, spread=0.7)).items():
            responses = courses[..., courses.shape[-1] // 2]
            maps[name] = maps.get(name, 0) + np.tensordot(responses - responses.mean(0), compressed, (0, 0))
    return {name: total / (batches * BATCH) for name, total in maps.items()}


def optimal_stimuli(subject: Subject, name: str, window: Size, units: int, iterations: int, seed: int) -> np.ndarray:
    """For a layer's first units, the uint8 movies (units, 7, h, w, 3) that drive them most, by gradient ascent."""
    generator = torch.Generator().manual_seed(seed)
    shape = 7, 3, *(side + 2 * JITTER for side in window)
    movies = torch.zeros(units, *shape)
    waiting = torch.arange(units)
    for spread in (0.04, 0.4, 0.6):  # a unit that faint noise leaves silent has no gradient: try stronger noise
        start = spread * torch.randn(len(waiting), *shape, generator=generator)
        movies[waiting], driven = _ascend(subject, name, window, waiting, start, iterations, generator)
        waiting = waiting[~driven]
        if not len(waiting):
            break
    movies[waiting] = 0
    return (255 * movies.sigmoid()).round().byte().movedim(2, -1).numpy()


@torch.enable_grad()
def _ascend(
    subject: Subject, name: str, window: Size, units: Tensor, start: Tensor, iterations: int, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """The movies before their sigmoid, and which units still had a gradient in the second half of the steps."""
    logits, driven = start.clone().requires_grad_(), torch.zeros(len(units), dtype=torch.bool)
    optimiser = torch.optim.Adam([logits], lr=0.05, maximize=True)
    for step in steps(range(iterations), f"Optimal stimuli for {name}"):
        clips = 255 * _shake(logits.sigmoid(), window, generator).movedim(2, -1)
        responses = centre(subject.layers(clips, [name])[name])[torch.arange(len(units)), units]
        if not responses.requires_grad:
            raise InputError(f"No gradient passes from {name} to the model's input, so it has no optimal stimuli.")
        (logits.grad,) = torch.autograd.grad(responses.mean(-1).sum(), logits)  # leaves the model's own gradients alone
        optimiser.step()
        driven |= logits.grad.flatten(1).any(1) & (step >= iterations // 2)
    return logits.detach(), driven


def _shake(movies: Tensor, window: Size, generator: torch.Generator) -> Tensor:
    """A window on movies (B, T, 3, H, W), a little shifted, scaled and turned, so that no fragile pattern wins."""
    dx, dy, zoom, turn = (2 * torch.rand(4, generator=generator) - 1).tolist()
    y, x = (torch.arange(side) - (side - 1) / 2 for side in window)
    turned = (x + 1j * y[:, None]) * (1 + 0.1 * zoom) * np.exp(1j * math.radians(10 * turn))
    positions = turned + JITTER * complex(dx, dy)
    grid = torch.view_as_real(positions) / torch.tensor([movies.shape[-1] / 2, movies.shape[-2] / 2])
    seen = F.grid_sample(movies.flatten(1, 2) - 0.5, grid.expand(len(movies), -1, -1, -1), align_corners=False)
    return seen.unflatten(1, movies.shape[1:3]) + 0.5
