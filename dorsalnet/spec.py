"""The description of a model that is stored beside its weights."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from dorsalnet.bins import TARGETS, Bins
from dorsalnet.camera import contrast
from dorsalnet.camera.head import TARGETS as CAMERA_TARGETS
from dorsalnet.custom import is_custom
from dorsalnet.lesions import Lesion
from dorsalnet.network import DorsalNet
from dorsalnet.resnet import ResNet18
from dorsalnet.settings import Checked

BACKBONES: dict[str, type[DorsalNet | ResNet18]] = {"dorsalnet": DorsalNet, "resnet18": ResNet18}
Colour = Literal["rgb", "lightness", "sobel", "contrast"]
SPEC_KEY = "dorsalnet"  # in the metadata of a file or a state dict
MAX_TARGETS = 100


def _check_backbone(name: str) -> str:
    if name not in BACKBONES and not is_custom(name):
        raise ValueError(f"should be {', '.join(BACKBONES)} or FILE.py:FUNCTION, not {name!r}")
    return name


BackboneName = Annotated[str, AfterValidator(_check_backbone)]


class Eye(Checked, frozen=True):
    """As an entry of a corpus's `camera.eyes`."""

    name: str
    position: tuple[float, float, float] = (0, 0, 0)
    yaw_deg: float = 0
    pitch_deg: float = 0


class Spec(Checked, frozen=True):
    """What is stored beside the weights. The defaults describe the published checkpoint's training."""

    backbone: BackboneName = "dorsalnet"
    colour: Colour = "rgb"
    """What the pixels are turned into before the backbone sees them."""
    classes: int = Field(0, ge=0, le=100_000)
    """The classifier's outputs, if there is one."""
    head: Literal["mean", "spatial", "camera"] | None = "mean"
    bins: dict[str, Bins] = Field(
        {target: Bins.paper(target) for target in TARGETS}, min_length=1, max_length=MAX_TARGETS
    )
    """By target, in the order of the logits: any of the paper's five first, and in its order."""
    mean: float = 123.0
    std: float = Field(75.0, gt=0)
    fps: float = Field(30.0, gt=0)
    fov_deg: float = Field(120.0, gt=0)
    fov_range_deg: tuple[float, float] | None = None
    """The lenses that the head "camera" was trained on. `fov_deg` is the one that it takes clips to have."""
    width: int = Field(112, gt=0)
    height: int = Field(112, gt=0)
    frames: int = Field(10, gt=0)
    projection: Literal["pinhole", "fisheye", "equirectangular"] = "pinhole"
    eyes: tuple[Eye, ...] = Field((), max_length=100)
    """The named eyes that it sees through, in the order of its channels."""
    flipped_pitch: bool = False
    """Trained on the authors' labels, in which a positive heading pitch moves down. `decode` undoes that."""
    lesions: tuple[Lesion, ...] = ()

    @field_validator("bins")
    @classmethod
    def _order_bins(cls, bins: dict[str, Bins]) -> dict[str, Bins]:
        return {target: bins[target] for target in (*TARGETS, *bins) if target in bins}

    @model_validator(mode="after")
    def _check_camera_head(self) -> Self:
        needed = "dorsalnet", "contrast", CAMERA_TARGETS, contrast.WIDTH, contrast.HEIGHT
        if self.head == "camera" and (self.backbone, self.colour, (*self.bins,), self.width, self.height) != needed:
            raise ValueError(f"the head 'camera' needs backbone, colour, bins, width and height to be {needed}")
        if self.colour == "contrast" and (self.projection != "pinhole" or len(self.eyes) > 1):
            raise ValueError("the colour 'contrast', and so the head 'camera', takes one pinhole eye")
        if (self.head == "camera") != bool(self.fov_range_deg):
            raise ValueError("fov_range_deg and the head 'camera' need each other")
        return self

    @property
    def channels(self) -> int:
        return 3 * (len(self.eyes) or 1)

    def as_json(self) -> str:
        """Without the keys that 0.1.0 lacks, unless they are in use, so that it can read the rest."""
        later = "lesions", "fov_range_deg", "projection", "eyes"
        return self.model_dump_json(exclude={key for key in later if getattr(self, key) in (None, (), "pinhole")})
