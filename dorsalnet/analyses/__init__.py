"""Measuring any model that returns named layers: its tuning, its features, and its likeness to recorded neurons."""

from dorsalnet.analyses.alignment.align import Alignment, align, compare
from dorsalnet.analyses.alignment.files import open_recordings
from dorsalnet.analyses.alignment.recordings import Recordings
from dorsalnet.analyses.baselines import open_model
from dorsalnet.analyses.features import save_features
from dorsalnet.analyses.physiology.probe import Physiology, ProbeSettings, probe
from dorsalnet.analyses.subject import Tapped

__all__ = [
    "Alignment",
    "Physiology",
    "ProbeSettings",
    "Recordings",
    "Tapped",
    "align",
    "compare",
    "open_model",
    "open_recordings",
    "probe",
    "save_features",
]
