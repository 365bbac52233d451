"""Recorded trajectories: reading the files that trackers and simulators write, and replaying them."""

from trajectories.recordings.reading import read_recording
from trajectories.recordings.settings import RecordingSettings

__all__ = ["RecordingSettings", "read_recording"]
