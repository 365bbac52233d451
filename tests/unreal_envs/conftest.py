from contextlib import closing

import pytest

from tests.unreal_envs.rigging import CAMERA
from unreal_envs.simulator import AirSimSimulator


@pytest.fixture(autouse=True)
def _claims_stay_in_the_test(tmp_path, monkeypatch):
    monkeypatch.setattr("unreal_envs.attach.CLAIMS", tmp_path / "claims")


@pytest.fixture
def simulator():
    with closing(AirSimSimulator(CAMERA)) as simulator:
        yield simulator


@pytest.fixture
def impatient(monkeypatch):
    """Retries without the pauses between them."""
    monkeypatch.setattr("unreal_envs.capture.PAUSES", (0, 0, 0))
