"""Users' own networks, each named as `FILE.py:FUNCTION`."""

import hashlib
import runpy
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import platformdirs
import torch
from torch import Tensor, nn

from dorsalnet.backbone import Backbone
from trajectories.errors import InputError, require_file

_APPROVED: set[Path] = set()  # for a user whose cache folder cannot be written


def is_custom(name: str) -> bool:
    return name.rpartition(":")[0].strip().endswith(".py")


def absolute(name: str) -> str:
    """A name that means the same from any folder."""
    script, _, function = name.rpartition(":")
    return f"{Path(script.strip()).expanduser().resolve()}:{function.strip()}"


def build(name: str) -> nn.Module:
    """Run the file, and call the function."""
    script, function = _script(name), name.rpartition(":")[2].strip()
    make = runpy.run_path(str(script)).get(function)
    if not callable(make) or isinstance(make, nn.Module):
        raise InputError(f"{script} has no function {function!r}. Name one that takes nothing and returns a model.")
    if not isinstance(model := make(), nn.Module):
        raise InputError(f"{function} in {script} returned a {type(model).__name__}, not a torch module.")
    return model


def approve(name: str) -> None:
    """Remember that the user has named this function, in a file with just these contents."""
    _APPROVED.add(mark := _mark(name))
    with suppress(OSError):
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()


def is_approved(name: str) -> bool:
    """Whether weights that ask for this function may have it run. Anyone could have written them."""
    return Path(name.rpartition(":")[0]).is_file() and ((mark := _mark(name)) in _APPROVED or mark.exists())


def _script(name: str) -> Path:
    require_file(script := Path(name.rpartition(":")[0].strip()).expanduser())
    return script


def _mark(name: str) -> Path:
    digest = hashlib.sha256(absolute(name).encode() + b"\0" + _script(name).read_bytes())
    return platformdirs.user_cache_path("simgen") / "backbones" / digest.hexdigest()


def named_layers(network: nn.Module, clips: Tensor, names: list[str] | None) -> Mapping[str, Tensor]:
    """What a module's `layers` method, or else its `forward`, gives for float clips (B, T, H, W, 3)."""
    method = getattr(network, "layers", None)
    # Many networks keep a stack of submodules under the name `layers`.
    found = method(clips, names) if method and not isinstance(method, nn.Module) else network(clips)
    if not (isinstance(found, Mapping) and found):
        raise InputError(
            f"The model returned a {type(found).__name__}, not a dict of named layers. "
            "Wrap it in dorsalnet.analyses.Tapped to read its submodules."
        )
    for name in names or found:
        if found[name].ndim != 5:
            raise InputError(
                f"The model's layer {name!r} has the shape {tuple(found[name].shape)}, "
                "not (clips, channels, frames, height, width)."
            )
    return found


def submodule(network: nn.Module, name: str) -> nn.Module:
    """One by its dotted name. The names of a `Tapped` are those of the network that it wraps."""
    modules = dict((network.get_submodule("network") if hasattr(network, "taps") else network).named_modules())
    if not name or name not in modules:
        raise InputError(f"The network has no submodule {name!r}. It has: {', '.join(filter(None, modules)):.500}.")
    return modules[name]


class CustomBackbone(Backbone):
    """A user's network under our heads. It is given pixels, as in the analyses, so `Model`'s scaling is undone."""

    def __init__(self, name: str, mean: float, std: float, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.mean, self.std = nn.Buffer(torch.tensor(mean), persistent=False), std
        self.network = build(name).cpu().eval()
        try:
            with torch.no_grad():
                layers = named_layers(self.network, torch.full((1, *shape), mean), None)
        except RuntimeError as error:
            raise InputError(
                f"{name} fails on clips of the shape {(1, *shape)}, which is (clips, frames, height, width, RGB of "
                f"each eye): {error}"
            ) from error
        self.widths = {name: layer.shape[1] for name, layer in layers.items()}
        for parameter in self.network.parameters():  # training keeps all gradients in one flat tensor
            parameter.data = parameter.data.contiguous()

    def forward(self, x: Tensor, names: Iterable[str] | str | None = None) -> dict[str, Tensor]:
        wanted = self._wanted(names)
        found = named_layers(self.network, x.movedim(1, 4) * self.std + self.mean, [*wanted])
        return {name: found[name] for name in wanted}

    def part(self, name: str) -> nn.Module:
        return submodule(self.network, name)

    def unrectified(self, x: Tensor) -> Tensor:
        """The last layer as it is, since only its author knows what rectifies it."""
        return self(x, self.last)[self.last]
