"""Networks, their weights, and what is measured on them."""

from dorsalnet.bins import TARGETS, Bins
from dorsalnet.lens import Lens
from dorsalnet.model import Estimate, Model, lesion
from dorsalnet.network import LAYERS, DorsalNet
from dorsalnet.resnet import ResNet18
from dorsalnet.spec import Spec
from dorsalnet.weights import load, save

__all__ = [
    "LAYERS",
    "TARGETS",
    "Bins",
    "DorsalNet",
    "Estimate",
    "Lens",
    "Model",
    "ResNet18",
    "Spec",
    "lesion",
    "load",
    "save",
]
