"""The objectives, by the name that a configuration gives them."""

from train.objectives.base import Objective
from train.objectives.camera_motion import CameraMotion
from train.objectives.classification import Classification
from train.objectives.colorization import Colorization
from train.objectives.cpc import PredictiveCoding
from train.objectives.deep_cluster import DeepCluster
from train.objectives.depth import Depth
from train.objectives.instance_recognition import InstanceRecognition
from train.objectives.label_propagation import LabelPropagation
from train.objectives.local_aggregation import LocalAggregation
from train.objectives.mean_teacher import MeanTeacher
from train.objectives.relative_position import RelativePosition
from train.objectives.self_motion import SelfMotion

OBJECTIVES: dict[str, type[Objective]] = {
    "self_motion": SelfMotion,
    "camera_motion": CameraMotion,
    "cpc": PredictiveCoding,
    "relative_position": RelativePosition,
    "colorization": Colorization,
    "depth": Depth,
    "deep_cluster": DeepCluster,
    "instance_recognition": InstanceRecognition,
    "local_aggregation": LocalAggregation,
    "mean_teacher": MeanTeacher,
    "label_propagation": LabelPropagation,
    "classification": Classification,
}
