"""Models to compare with, and opening any model by name."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import nn

from dorsalnet.analyses.baselines.gabor import GaborPyramid
from dorsalnet.analyses.baselines.motionnet import trained_motionnet
from dorsalnet.analyses.subject import Tapped
from dorsalnet.custom import build, is_custom
from dorsalnet.model import Model
from dorsalnet.weights import built_in, load
from trajectories.errors import InputError

KINETICS_TAPS = ("stem", "layer1.0.conv1", "layer1.0", "layer1.1", "layer2.0", "layer2.1", "layer3.0", "layer3.1")


def untrained() -> Model:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return Model()


def kinetics(architecture: str) -> Tapped:
    """One of torchvision's video networks, trained on Kinetics-400. torchvision downloads its weights once."""
    try:
        from torchvision import models
    except (ImportError, RuntimeError) as error:  # the second if it was built for another torch
        raise InputError(f"{architecture} needs torchvision ({error}). Install the one for your torch.") from None
    weights = models.get_model_weights(architecture).DEFAULT
    mean, std = ([255 * value for value in getattr(weights.transforms(), name)] for name in ("mean", "std"))
    return Tapped(models.get_model(architecture, weights=weights), KINETICS_TAPS, mean=mean, std=std)


BASELINES: dict[str, Callable[[], nn.Module]] = {
    "untrained": untrained,
    "gabor": GaborPyramid,
    "gabor-no-motion": partial(GaborPyramid, motion=False),
    "motionnet": trained_motionnet,
    **{name: partial(kinetics, name) for name in ("r3d_18", "mc3_18", "r2plus1d_18")},
}


def open_model(model: str | os.PathLike[str]) -> nn.Module:
    """What `dorsalnet.load` opens, a baseline's name, or `FILE.py:FUNCTION`, which is run to build the model.

    `WEIGHTS@FILE.py:FUNCTION` names the backbone of weights that were trained on one of the user's own.
    """
    name = os.fspath(model) if isinstance(model, os.PathLike) else model
    if not isinstance(name, str):
        raise InputError(f"A model is opened by its name or path, not from a {type(model).__name__}.")
    if is_custom(name):
        weights, at, backbone = name.rpartition("@")
        return load(weights, backbone) if at and not Path(name.rpartition(":")[0]).exists() else build(name)
    if word := built_in(model, BASELINES):
        return BASELINES[word]().eval().requires_grad_(False)
    try:
        return load(model)
    except InputError as error:
        if Path(name).expanduser().exists():
            raise
        raise InputError(f"{error} The baselines are: {', '.join(BASELINES)}.") from None
