from contextlib import closing

import pytest

from tests.unreal_envs.rigging import CAMERA
from unreal_envs.simulator import AirSimSimulator


@pytest.fixture
def simulator():
    with closing(AirSimSimulator(CAMERA)) as simulator:
        yield simulator


@pytest.fixture
def impatient(monkeypatch):
    """Retries without the pauses between them."""
    monkeypatch.setattr("unreal_envs.capture.PAUSES", (0, 0, 0))
