"""Saving a model, and loading ours or the authors'. No code is ever unpickled."""

import os
import re
from collections.abc import Container, Mapping
from pathlib import Path

import safetensors.torch
import torch
from pydantic import ValidationError
from torch import Tensor

from dorsalnet import custom
from dorsalnet.model import Model
from dorsalnet.spec import SPEC_KEY, Spec
from trajectories.errors import InputError
from trajectories.files import rename

BEST = "best.safetensors"  # in a run's folder
TRAINED = ("dorsalnet", "dorsalnet-paper", "dorsalnet-spatial", "dorsalnet-camera")  # in the folder `trained`
AUTHORS_NAMES = {  # applied in order
    r"^(module\.)?(subnet\.)?": "",
    r"^s1\.conv1": "backbone.conv",
    r"^s1\.bn1": "backbone.bn",
    r"^res(\d)\.branch2": r"backbone.blocks.\1",
    r"^res0\.branch1_bn": "backbone.blocks.0.skip.1",
    r"^res0\.branch1": "backbone.blocks.0.skip.0",
    r"^fully_connected": "head",
}


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a safetensors file that holds the model's `Spec` too. It appears whole or not at all."""
    path = Path(path).expanduser()
    if not isinstance(model, Model):
        raise InputError(f"Only a dorsalnet.Model can be saved, not a {type(model).__name__}.")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"{path} must be a file in a folder that exists.")
    partial = Path(f"{path}.partial")
    with partial.open("wb") as file:
        file.write(serialise(model.state_dict(), {SPEC_KEY: model.spec.as_json()}))
        file.flush()
        os.fsync(file.fileno())
    rename(partial, path)


def load(path: str | os.PathLike[str], backbone: str | None = None) -> Model:
    """Open a shipped model by its name, a run's best weights, a file that `save` wrote, or the authors' `.pt`.

    The model is on the CPU, in evaluation mode and frozen. Weights of a user's own network need its code, which is
    run only if the user has named it: now, as `backbone="FILE.py:FUNCTION"`, or earlier on this machine.
    """
    spec, tensors = read(path)
    if backbone:
        if not (custom.is_custom(backbone) and custom.is_custom(spec.backbone)):
            raise InputError(f"The backbone of {path} is {spec.backbone}, so it cannot be opened with {backbone}.")
        custom.approve(backbone)
        spec = spec.model_copy(update={"backbone": custom.absolute(backbone)})
    if custom.is_custom(spec.backbone) and not custom.is_approved(spec.backbone):
        raise InputError(
            f"{path} needs the code in {spec.backbone}, which has moved or changed, or which you have not named "
            f"before. If you trust it, name it: {path}@FILE.py:FUNCTION in a command, or `backbone` in dorsalnet.load."
        )
    with torch.random.fork_rng(devices=[]):
        model = Model(spec)
    try:
        model.load_state_dict(tensors)
    except RuntimeError as error:
        network = spec.backbone if custom.is_custom(spec.backbone) else "DorsalNet"
        raise InputError(f"{path} does not hold {network}'s weights: {' '.join(str(error).split()):.200}") from None
    return model.requires_grad_(False)


def read(path: str | os.PathLike[str]) -> tuple[Spec, dict[str, Tensor]]:
    """The description and the tensors of what `load` opens, without building a network."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A model is opened by its name or path, not from a {type(path).__name__}.")
    name = built_in(path, TRAINED)
    file = Path(__file__).parent / "trained" / f"{name}.safetensors" if name else Path(path).expanduser()
    if file.is_dir():
        file /= BEST
    if not file.is_file():
        raise InputError(
            f"There are no weights at {file}. Give a run's folder, a weights file, or one of {', '.join(TRAINED)}."
        )
    return _read_ours(file) if file.suffix.lower() == ".safetensors" else _read_state_dict(file)


def serialise(tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> bytes:
    """As a safetensors file. That takes no tensors that share memory, as tied weights do, so each is copied."""
    copies = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    return safetensors.torch.save(copies, metadata)


def built_in(model: str | os.PathLike[str], names: Container[str]) -> str | None:
    """Which of some built-in models a string names, if any. A `Path` is always a path."""
    if not isinstance(model, str) or (name := model.strip().lower()) not in names:
        return None
    is_run = Path(model, BEST).exists() or Path(model, "config.toml").exists()  # in its first epoch it has no BEST
    if is_run or Path(model).is_file():
        raise InputError(
            f"{model} is both a built-in model and one of yours in this folder. "
            f"Write ./{model} for yours, or rename it to use the built-in one."
        )
    return name


def _read_ours(file: Path) -> tuple[Spec, dict[str, Tensor]]:
    try:
        with safetensors.safe_open(file, "pt") as opened:
            description = (opened.metadata() or {}).get(SPEC_KEY)
        if description is None:
            raise InputError(f"{file} was not written by simgen or dorsalnet.save: it lacks the model's description.")
        return _parse(file, description), safetensors.torch.load(file.read_bytes())
    except safetensors.SafetensorError as error:
        raise InputError(f"{file} is not a whole safetensors file: {error}.") from None


def _parse(file: Path, description: str) -> Spec:
    try:
        return Spec.model_validate_json(description)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{file} is damaged or from a newer simgen: {problem['loc']}: {problem['msg']}.") from None


def _read_state_dict(file: Path) -> tuple[Spec, dict[str, Tensor]]:
    try:
        state = torch.load(file, map_location="cpu", weights_only=True)
    except PermissionError:
        raise
    except Exception:  # torch raises many kinds for a file that is not its own
        state = None
    if not (isinstance(state, dict) and all(isinstance(name, str) for name in state)):
        raise InputError(
            f"{file} is neither a .safetensors file nor a plain PyTorch state dict. Pickled objects are never loaded."
        )
    if any(name.startswith("backbone.") for name in state):  # ours, through torch.save
        if description := getattr(state, "_metadata", {}).get("", {}).get(SPEC_KEY):
            return _parse(file, description), state
        if "head.weight" in state:
            raise InputError(
                f"{file} does not say what its head's bins stand for, nor which sign its heading pitch has. "
                "Load it into the model that it came from with load_state_dict, and write that with dorsalnet.save."
            )
        return Spec(head=None), state
    tensors = {}
    for name, tensor in state.items():
        for theirs, ours in AUTHORS_NAMES.items():
            name = re.sub(theirs, ours, name)
        tensors[name] = tensor
    tensors.pop("conv1.weight", None)  # a second name for the first convolution
    return Spec(head="mean" if "head.weight" in tensors else None, flipped_pitch=True), tensors
