"""The one way in which the analyses look at a model."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from dorsalnet.custom import named_layers
from trajectories.errors import InputError

GREY, CONTRAST = 123.0, 75.0
"""A stimulus of value s is shown to every model as the pixel GREY + CONTRAST * s, so DorsalNet's input is s."""

BATCH_PIXELS = 2**18  # larger batches fall out of the processor's cache
GPU_BATCH_PIXELS = 2**23

Network = TypeVar("Network", bound=nn.Module)


class Subject:
    """A torch module whose `layers` method, or else whose `forward`, returns named layers (B, C, T, h, w).

    It is given float clips (B, T, H, W, 3), RGB from 0 to 255, in evaluation mode and on its own device. Its
    attributes `height`, `width` and `fps` say which clips it expects; without them they are 112, 112 and 30. If its
    `eyes` names several, it takes three channels for each, and a single picture is shown to them all.
    """

    def __init__(self, model: nn.Module, names: Iterable[str] | None = None) -> None:
        if not isinstance(model, nn.Module):
            raise InputError(
                f"A model is a torch module, not a {type(model).__name__}. `open_model` opens one by name."
            )
        self.model = model
        self.size: tuple[int, int] = getattr(model, "height", 112), getattr(model, "width", 112)
        self.fps: float = getattr(model, "fps", 30.0)
        self.eyes: tuple[str, ...] = getattr(model, "eyes", ())
        self.device = next(iter([*model.parameters(), *model.buffers()]), torch.empty(0)).device
        self._asked = [names] if isinstance(names, str) else list(names or [])

    @cached_property
    def all_names(self) -> list[str]:
        with torch.no_grad():
            return list(self._run(torch.full((1, 10, *self.size, 3), GREY), None))

    @cached_property
    def names(self) -> list[str]:
        """The layers that were asked for, or else all, in the model's order."""
        check_names(self._asked, self.all_names)
        return [name for name in self.all_names if name in self._asked or not self._asked]

    def layers(self, clips: Tensor | np.ndarray, names: list[str] | None = None) -> dict[str, Tensor]:
        """The layers' responses. Gradients pass through them."""
        names = names or self.names
        found = self._run(torch.as_tensor(clips), names)
        return {name: found[name] for name in names}

    @torch.no_grad()
    def read(self, clips: Tensor | np.ndarray, readout: Callable[[Tensor], Tensor]) -> dict[str, np.ndarray]:
        """What `readout` keeps of each layer, for any number of clips."""
        budget = BATCH_PIXELS if self.device.type == "cpu" else GPU_BATCH_PIXELS
        step = max(1, budget // int(np.prod(clips.shape[1:4])))
        parts: dict[str, list[np.ndarray]] = {name: [] for name in self.names}
        for start in range(0, len(clips), step):
            for name, layer in self.layers(clips[start : start + step]).items():
                parts[name].append(finite_array(name, readout(layer.float())))
        return {name: np.concatenate(part) for name, part in parts.items()}

    def _run(self, clips: Tensor, names: list[str] | None) -> Mapping[str, Tensor]:
        clips = (clips.float() if clips.is_floating_point() else clips).to(self.device).float()  # MPS has no float64
        if len(self.eyes) > 1 and clips.shape[-1] == 3:
            clips = clips.tile(len(self.eyes))
        with evaluating(self.model):
            return named_layers(self.model, clips, names)


class Tapped(nn.Module):
    """Gives named layers to a network that has none, by reading the submodules in `taps`.

    The network gets (pixel - mean) / std as (B, 3, T, H, W), or as images (B * T, 3, H, W) if `per_frame`.
    """

    def __init__(
        self,
        network: nn.Module,
        taps: Iterable[str],
        *,
        mean: float | Iterable[float],
        std: float | Iterable[float],
        size: int = 112,
        fps: float = 30.0,
        per_frame: bool = False,
    ) -> None:
        super().__init__()
        self.network, self.taps, self.per_frame = network, list(taps), per_frame
        self.height, self.width, self.fps = size, size, fps
        self.mean, self.std = (nn.Buffer(torch.tensor(value, dtype=torch.float32)) for value in (mean, std))
        known = dict(network.named_modules())
        for tap in self.taps:
            if tap not in known:
                raise InputError(
                    f"The network has no submodule {tap!r}. It has: {', '.join(filter(None, known)):.500}."
                )

    def forward(self, clips: Tensor) -> dict[str, Tensor]:
        found: dict[str, Tensor] = {}
        x = (clips - self.mean.to(clips.device)) / self.std.to(clips.device)
        with ExitStack() as hooks:
            for tap in self.taps:

                def keep(module: nn.Module, inputs: object, output: Tensor, tap: str = tap) -> None:
                    if not isinstance(output, Tensor):
                        raise InputError(f"The submodule {tap!r} returns a {type(output).__name__}, not a tensor.")
                    found[tap] = output.clone()  # an in-place activation may overwrite it

                hooks.enter_context(self.network.get_submodule(tap).register_forward_hook(keep))
            self.network(x.flatten(0, 1).movedim(-1, 1) if self.per_frame else x.movedim(-1, 1))
        if unused := [tap for tap in self.taps if tap not in found]:
            raise InputError(f"The network never calls its submodule {unused[0]!r}. Tap another.")
        if self.per_frame:
            return {tap: images.unflatten(0, clips.shape[:2]).transpose(1, 2) for tap, images in found.items()}
        return found


def finite_array(name: str, responses: Tensor) -> np.ndarray:
    array = responses.cpu().numpy().copy()  # a view would keep the whole layer alive
    if not np.isfinite(array).all():
        raise InputError(f"The model's layer {name!r} holds NaN or infinity. Did its training diverge?")
    return array


def check_names(asked: list[str], known: list[str]) -> None:
    for name in asked:
        if name not in known:
            raise InputError(f"There is no layer {name!r}. Choose from: {', '.join(dict.fromkeys(known))}.")


def on_device(model: Network, device: torch.device) -> Network:
    """The model itself if it is there already, or else a copy whose hooks are still the caller's own objects."""
    chosen_device = torch.empty(0, device=device).device  # with its index
    if all(tensor.device == chosen_device for tensor in (*model.parameters(), *model.buffers())):
        return model
    tables = (table for module in model.modules() for name, table in vars(module).items() if name.endswith("_hooks"))
    hooks = {id(hook): hook for table in tables if isinstance(table, dict) for hook in table.values()}
    return copy.deepcopy(model, hooks).to(device)


def layers_by_model(models: Mapping[str, nn.Module], layers: Iterable[str] | None) -> dict[str, list[str]]:
    """Which of the layers each model has. A name that no model has is refused."""
    asked = [layers] if isinstance(layers, str) else list(layers or [])
    known = {name: Subject(model).names for name, model in models.items()}
    check_names(asked, [layer for own in known.values() for layer in own])
    return {name: [layer for layer in asked if layer in own] for name, own in known.items()}


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Evaluation mode for a while, so that measuring a model in training leaves it as it was."""
    training = [module for module in model.modules() if module.training]
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True
