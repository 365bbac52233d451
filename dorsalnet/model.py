"""A network with everything that it needs to be used rightly: preprocessing, head, bins and camera."""

import copy
import warnings
from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import chain
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np
import torch
from torch import Tensor, nn

from dorsalnet import colour
from dorsalnet.backbone import Backbone
from dorsalnet.camera import contrast
from dorsalnet.camera.head import CameraHead
from dorsalnet.centre import along, centre, middle_frames
from dorsalnet.changes import hooked, unchanged
from dorsalnet.custom import CustomBackbone, submodule
from dorsalnet.heads import HEADS
from dorsalnet.lesions import Lesion
from dorsalnet.network import DorsalNet
from dorsalnet.spec import BACKBONES, SPEC_KEY, Spec
from trajectories.errors import InputError

Clips = Tensor | np.ndarray
"""RGB (B, T, H, W, 3): uint8, or floats from 0 to 255. A model of several eyes takes three channels for each."""

WINDOWS_AT_ONCE = 16

Network = TypeVar("Network", bound=nn.Module)


class Estimate(NamedTuple):
    """A target's value (B,), and the ends of its 90% interval. Those of a heading may lie beyond pi."""

    value: Tensor
    low: Tensor
    high: Tensor


class Model(nn.Module):
    """A network for clips as they are stored. `Model()` is an untrained DorsalNet; `load` opens a trained one.

    `fps`, `fov_deg` (horizontal), `projection`, `width`, `height` and `frames` describe the clips that it was trained
    on. `eyes` names the eyes that it sees through, if they had names.
    """

    def __init__(self, spec: Spec | None = None) -> None:
        super().__init__()
        self.spec = spec = spec or Spec()
        self.fps, self.fov_deg = spec.fps, spec.fov_deg
        self.width, self.height, self.frames = spec.width, spec.height, spec.frames
        self.projection, self.eyes = spec.projection, tuple(eye.name for eye in spec.eyes)
        self.backbone: Backbone
        if spec.backbone in BACKBONES:
            self.backbone = BACKBONES[spec.backbone](spec.channels)
        else:
            shape = spec.frames, spec.height, spec.width, spec.channels
            self.backbone = CustomBackbone(spec.backbone, spec.mean, spec.std, shape)
        self.head: nn.Module | None = None
        if spec.head == "camera":
            self.head = CameraHead(self.backbone.width, spec.fps)
        elif spec.head:
            self.head = HEADS[spec.head](self.backbone.width, len(spec.bins))
        self.classifier = nn.Linear(self.backbone.width, spec.classes) if spec.classes else None
        self._frozen: list[nn.Module] = []
        for one in spec.lesions:
            self.backbone.part(one.layer).register_forward_hook(one)
        self.eval()

    def for_lens(self, fov_deg: float) -> Self:
        """This model for clips with another field of view, within `spec.fov_range_deg`. It shares these weights."""
        self._check_lenses(fov_deg, fov_deg)
        model = copy.copy(self)
        model.fov_deg = float(fov_deg)
        model.spec = self.spec.model_copy(update={"fov_deg": model.fov_deg})
        return model

    def freeze(self, *names: str) -> None:
        """Keep some layers as they are through training: their weights, and their batch-norm statistics."""
        self._frozen += [self.backbone.part(name).requires_grad_(False).eval() for name in names]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self._frozen:
            module.eval()
        return self

    def layers(self, clips: Clips, names: Iterable[str] | str | None = None) -> dict[str, Tensor]:
        """The named layers (B, C, T, h, w), or all, computing no deeper than is asked."""
        for number, hook in self._forward_pre_hooks.items():  # torch runs these only for `forward`
            if number in self._forward_pre_hooks_with_kwargs:
                arguments = (hook(self, (clips,), {}) or [None])[0]
            else:
                arguments = hook(self, (clips,))
            if arguments is not None:
                clips = arguments[0] if isinstance(arguments, tuple) else arguments
        clips = self._checked(clips)
        grey = _is_grey(clips) and self.spec.colour == "rgb"
        if grey and isinstance(self.backbone, DorsalNet) and unchanged(self.backbone):
            clips = clips[..., :1]  # one channel is quicker
        return self.backbone(self.normalise(clips), names)

    def forward(self, clips: Clips, fov_deg: Tensor | None = None) -> Tensor:
        """Logits (B, 72 bins, targets). The head "camera" gives estimates and half of their intervals (B, 2, targets).

        For that head alone, `fov_deg` (B,) can give each clip a lens of its own.
        """
        if self.head is None:
            raise InputError(
                "These weights have no head, so they predict nothing. Use their layers, or a linear probe."
            )
        if isinstance(self.head, CameraHead):
            grey = self._grey(self.middle(self._checked(clips)))
            return self.head(*self.camera_inputs(grey), self._lenses(grey, fov_deg))
        if fov_deg is not None:
            raise InputError(f"This model knows one lens, of {self.fov_deg:g} degrees, so it takes no fov_deg.")
        return self.head(self.last_layer(clips))

    def last_layer(self, clips: Clips, *, whole: bool = False) -> Tensor:
        """What the heads read (B, C, h, w): the middle frame, and of DorsalNet's its central half unless `whole`."""
        return self.read(self.normalise(self.middle(self._checked(clips))), whole=whole)

    def read(self, x: Tensor, *, whole: bool = False) -> Tensor:
        """`last_layer`, of clips that are already normalised."""
        if self.spec.backbone == "dorsalnet":
            return centre(self.backbone, x, whole=whole)
        layer = [*self.backbone(x).values()][-1]
        return layer[:, :, layer.shape[2] // 2]

    def camera_inputs(self, grey: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What the head "camera" reads of grey clips (B, T, H, W): the last layer, and contrast at two sizes."""
        if grey.shape[1] < DorsalNet.reach:
            raise InputError(
                f"This model reads {DorsalNet.reach} frames at once, and these clips have {grey.shape[1]}."
            )
        halves = contrast.contrast(grey, 2)
        layer = self.read(halves[:, None].expand(-1, 1 if unchanged(self.backbone) else 3, -1, -1, -1), whole=True)
        return layer, middle_frames(halves), contrast.contrast(middle_frames(grey))

    def pooled(self, clips: Clips) -> Tensor:
        """The mean of `last_layer` (B, C)."""
        return self.last_layer(clips).float().mean((2, 3))

    def classify(self, clips: Clips) -> Tensor:
        """Logits (B, classes), if the model was trained with class labels."""
        if self.classifier is None:
            raise InputError("These weights were not trained with class labels. Fit a linear probe to their layers.")
        return self.classifier(self.pooled(clips))

    def middle(self, clips: Tensor) -> Tensor:
        """The frames of clips (B, T, ...) that `last_layer` depends on. A changed network is given them all."""
        return middle_frames(clips, self.backbone.reach) if unchanged(self.backbone) else clips

    def predict(self, clips: Clips) -> dict[str, Tensor]:
        """Each target's estimate (B,), in rad, rad/s and m/s. It has gradients if the clips require them.

        The clips are taken to have the model's `fov_deg` and `fps`. For others, see `for_lens` and `simgen.predict`.
        """
        with torch.set_grad_enabled(torch.is_grad_enabled() and isinstance(clips, Tensor) and clips.requires_grad):
            return self.decode(self(clips))

    def estimate(self, clips: Clips) -> dict[str, Estimate]:
        """What `predict` gives, with each target's 90% interval."""
        with torch.set_grad_enabled(torch.is_grad_enabled() and isinstance(clips, Tensor) and clips.requires_grad):
            return self.intervals(self(clips))

    @torch.no_grad()
    def estimate_along(self, video: Clips) -> dict[str, Estimate]:
        """`estimate` for every run of `frames` frames in a video (T, H, W, 3). Memory grows with T."""
        clip = self._checked(video[None])
        if clip.shape[1] < self.frames:
            raise InputError(f"The model reads {self.frames} frames at once, and this video has {clip.shape[1]}.")
        shared = self.spec.backbone == "dorsalnet" and self.frames >= DorsalNet.reach and not self.training
        if shared and self.head is not None and not hooked(self) and unchanged(self.backbone):
            with torch.inference_mode():
                outputs = self._along(clip, self.head)
            return self.intervals(outputs.clone())
        windows = clip[0].unfold(0, self.frames, 1).movedim(4, 1)
        return self.intervals(torch.cat([self(some) for some in windows.split(WINDOWS_AT_ONCE)]))

    def intervals(self, outputs: Tensor) -> dict[str, Estimate]:
        """`estimate`, from what calling the model gave."""
        values, found = self.decode(outputs), {}
        for (target, bins), column in zip(self.spec.bins.items(), outputs.unbind(2), strict=True):
            if self.spec.head == "camera":
                low, high = column[:, 0] - column[:, 1], column[:, 0] + column[:, 1]
            else:
                low, high = bins.interval(column.softmax(1))
            if self.spec.flipped_pitch and target == "heading_pitch":
                low, high = -high, -low
            found[target] = Estimate(values[target], low, high)
        return found

    def logits(self, outputs: Tensor) -> Tensor:
        """What calling the model gave, as logits (B, 72, targets) whatever the head."""
        if self.spec.head != "camera":
            return outputs
        columns = zip(self.spec.bins.values(), outputs.permute(2, 1, 0), strict=True)
        return torch.stack([bins.laplace(*column) for bins, column in columns], 2)

    def decode(self, logits: Tensor) -> dict[str, Tensor]:
        """Each target's estimate from what calling the model gave: of logits, the mean of their distribution."""
        if self.spec.head == "camera":
            return dict(zip(self.spec.bins, logits[:, 0].unbind(1), strict=True))
        chances = logits.softmax(1).unbind(2)
        means = {target: bins.mean(p) for (target, bins), p in zip(self.spec.bins.items(), chances, strict=True)}
        return self.switch_convention(means)

    def switch_convention(self, values: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Turn targets in our convention into the values that the logits' bins stand for, or back."""
        flipped = self.spec.flipped_pitch and "heading_pitch" in values
        return {**values, "heading_pitch": -values["heading_pitch"]} if flipped else dict(values)

    def normalise(self, clips: Tensor) -> Tensor:
        """The backbone's input (B, channels, T, H, W), on its device."""
        x = self._as_floats(clips)
        if self.spec.colour == "contrast":
            halves = contrast.contrast(contrast.grey(x), 2)
            return halves[..., None].repeat(1, 1, 1, 1, 3).permute(0, 4, 1, 2, 3)
        if self.spec.colour == "lightness":
            x = (colour.lightness(x.unflatten(4, (-1, 3))) - 50).repeat_interleave(3, 4).mul_(2.55)
        elif self.spec.colour == "sobel":
            x = torch.cat([colour.sobel(eye) for eye in x.split(3, 4)], 4)
        else:
            x = x.sub_(self.spec.mean)
        return x.permute(0, 4, 1, 2, 3).div_(self.spec.std)

    def _along(self, clip: Tensor, head: nn.Module) -> Tensor:
        """The outputs for every window of a long clip. Each frame's layers serve all of its windows."""
        net, unread = cast(DorsalNet, self.backbone), self.frames - DorsalNet.reach
        clip = clip[:, (unread + 1) // 2 : clip.shape[1] - unread // 2]
        if self.spec.head != "camera":
            return head(along(net, self.normalise(clip), whole=False))
        grey = self._grey(clip).contiguous(memory_format=torch.channels_last)  # as `contrast` would, twice
        halves, full = (contrast.contrast(grey, stride) for stride in (2, 1))
        layer = along(net, halves[:, None], whole=True)
        halves, full = (one[0].unfold(0, DorsalNet.reach, 1).movedim(3, 1) for one in (halves, full))
        return head(layer, halves, full, self._lenses(layer))

    def _as_floats(self, clips: Tensor) -> Tensor:
        weight = next(chain(self.backbone.parameters(), self.backbone.buffers()))
        clips = clips.to(weight.dtype) if clips.dtype == torch.float64 else clips  # which MPS does not have
        return clips.to(weight.device).to(weight.dtype, copy=True)

    def _grey(self, clips: Tensor) -> Tensor:
        if _is_grey(clips):
            return contrast.at_size(self._as_floats(clips[..., 0]))
        return contrast.at_size(contrast.grey(self._as_floats(clips)))

    def _lenses(self, clips: Tensor, fov_deg: Tensor | None = None) -> Tensor:
        if fov_deg is None:
            return torch.full(clips.shape[:1], self.fov_deg, device=clips.device)
        if not isinstance(fov_deg, Tensor) or fov_deg.shape != clips.shape[:1]:
            raise InputError("fov_deg is a tensor with a number for each clip. For one lens, use `for_lens`.")
        if not torch.compiler.is_compiling():
            self._check_lenses(fov_deg.min().item(), fov_deg.max().item())
        return fov_deg.to(clips.device)

    def _check_lenses(self, least: float, most: float) -> None:
        low, high = self.spec.fov_range_deg or (self.fov_deg, self.fov_deg)
        if not low - 1e-3 <= least <= most <= high + 1e-3:
            known = f"{low:g}" if low == high else f"{low:g} to {high:g}"
            raise InputError(
                f"This model knows lenses of {known} degrees, not of {least if least < low else most:g}. "
                "`simgen.predict` brings video from any lens to a model's."
            )

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        """A state dict carries the `Spec` in its metadata, since the weights do not say what the logits mean."""
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]][SPEC_KEY] = self.spec.as_json()

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, metadata: Any, *rest: Any) -> None:
        """The sign of heading pitch goes with the head."""
        super()._load_from_state_dict(state, prefix, metadata, *rest)
        if SPEC_KEY in metadata and any(name.startswith(f"{prefix}head.") for name in state):
            flipped = Spec.model_validate_json(metadata[SPEC_KEY]).flipped_pitch
            self.spec = self.spec.model_copy(update={"flipped_pitch": flipped})

    def _checked(self, clips: Clips) -> Tensor:
        if not isinstance(clips, Tensor):
            try:
                clips = torch.from_numpy(np.require(clips, requirements=["C", "W"]))
            except (TypeError, ValueError):
                raise InputError(
                    f"Clips must be an array or a tensor of pixels, all of one size, not this {type(clips).__name__}."
                ) from None
        if clips.ndim != 5 or clips.shape[-1] != self.spec.channels or 0 in clips.shape:
            eyes = f"This model sees through the eyes {', '.join(self.eyes)} at once. " * (len(self.eyes) > 1)
            raise InputError(
                f"{eyes}Clips must have the shape (clips, frames, height, width, {self.spec.channels}), not "
                f"{tuple(clips.shape)}. For a single clip, pass clip[None]."
            )
        # In training a GPU would wait for the value, and an exported graph cannot depend on one.
        unread = self.training or torch.compiler.is_compiling() or torch.jit.is_tracing()
        if not unread and clips.is_floating_point() and 0 < clips.max() <= 1:
            warnings.warn("These clips are all but black. Pixels run from 0 to 255, also as floats.", stacklevel=3)
        return clips


def _is_grey(clips: Tensor) -> bool:
    """Whether one channel is expanded to stand for all, and can be read in their stead."""
    return clips.stride(-1) == 0 and not clips.requires_grad


def lesion(model: Network, layer: str, channels: Iterable[int] | int | None = None) -> Network:
    """A copy of a model in which some channels of a layer, or all of them, are zero for everything that reads them.

    In a network that is not one of ours, `layer` names a submodule. A `Model` keeps its lesions when it is saved.
    """
    given: Any = [*channels] if isinstance(channels, Iterator | Set) else channels
    listed = torch.atleast_1d(torch.as_tensor([] if given is None else given)).cpu().numpy()
    if listed.ndim != 1 or (len(listed) and listed.dtype.kind not in "iu"):
        raise InputError("channels must be whole numbers. For a mask, give its nonzero indices.")
    hook, model = Lesion(layer, None if channels is None else tuple(listed.tolist())), copy.deepcopy(model)
    if isinstance(model, Model):
        model.backbone.part(layer).register_forward_hook(hook)
        model.spec = model.spec.model_copy(update={"lesions": (*model.spec.lesions, hook)})
        if layer in model.backbone.widths:  # a wrong channel is refused now, and not at the first use
            hook(model, (), torch.empty(0, model.backbone.widths[layer]))
    else:
        submodule(model, layer).register_forward_hook(hook)
    return model
