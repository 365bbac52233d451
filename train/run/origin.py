"""What a run starts from: the user's own network, and weights to fine-tune."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dorsalnet
from dorsalnet import Model, custom, weights
from dorsalnet.changes import hooked, structure
from train.settings import TrainSettings
from trajectories.errors import InputError
from trajectories.settings import tidy

INIT = "init.safetensors"  # a run's own copy, so that it resumes whatever becomes of the original


class Origin:
    """Reads `backbone` and `init` in the table that the user gave. `table` is that table with `init` as text."""

    def __init__(self, given: Mapping[str, Any], folder: Path, *, resuming: bool) -> None:
        self.table, self.copy, self.resuming = dict(given), folder / INIT, resuming
        self.source: Any = None
        for key, value in given.items():
            if tidy(key) == "backbone" and isinstance(value, str) and custom.is_custom(value):
                custom.approve(value)
            if tidy(key) == "init" and isinstance(value, Model | str | os.PathLike):
                self.source, self.table[key] = value, os.fspath(self.copy if isinstance(value, Model) else value)

    def implied(self) -> dict[str, Any]:
        """The defaults that a new run takes from its first weights."""
        if self.source is None:
            return {}
        spec = self.source.spec if isinstance(self.source, Model) else weights.read(self.source)[0]
        if spec.head == "camera":
            return {"objective": "camera_motion"}
        return {"backbone": spec.backbone} | ({"head": spec.head, "targets": [*spec.bins]} if spec.head else {})

    def open(self, settings: TrainSettings) -> Model | None:
        """The first weights, if there are any. Refuses a backbone whose code the user has not named."""
        own = settings.backbone if custom.is_custom(settings.backbone) else None
        if own and not custom.is_approved(own):
            raise InputError(
                f"This run needs the code in {own}, which has moved or changed, or which you have not named before. "
                "If you trust it, name it with --set backbone=FILE.py:FUNCTION."
            )
        if not settings.init:
            return None
        source = self.copy if self.resuming else self.source
        model = _rebuilt(source) if isinstance(source, Model) else dorsalnet.load(source, own)
        if model.spec.backbone != settings.backbone:
            raise InputError(f"The backbone of init is {model.spec.backbone}, not {settings.backbone}. Leave one out.")
        return model


def _rebuilt(model: Model) -> Model:
    """A model as its file would hold it, which must be all that there is to it."""
    new = Model(model.spec)

    def hooks(network: Model) -> int:
        return sum(len(one._forward_hooks) + len(one._forward_pre_hooks) for one in network.modules())

    def names(network: Model) -> list[tuple]:  # a user's file makes new classes each time that it is run
        return [(name, kind.__qualname__, *rest) for name, kind, *rest in structure(network)]

    if hooks(model) != hooks(new) or (hooked(model) and not hooked(new)) or names(model) != names(new):
        raise InputError(
            "init has hooks or changed modules, which a run cannot save. Silence channels with dorsalnet.lesion, or "
            "build the changed network in a file, and name that as backbone=FILE.py:FUNCTION."
        )
    new.load_state_dict(model.state_dict())
    return new
