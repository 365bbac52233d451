import pytest

import simgen
from simgen.run.clip_maker import ClipMaker


@pytest.fixture(scope="session")
def film():
    """Clips with all their ground truth, from one world under some settings. They are small unless asked otherwise."""

    def make(world, count=6, camera=None, motion=None, collision=None, conditions=None, **parameters):
        environment = {"world": world, "parameters": parameters, "conditions": conditions or {}}
        table = {
            "camera": camera or {"width": 64, "height": 64, "frames": 2},
            "motion": motion or {},
            "outputs": ["depth", "flow", "segmentation"],
            "environments": [environment | {"collision": collision or {}}],
        }
        return list(ClipMaker(simgen.load_config(table)).clips("train", range(32, 32 + count)))

    return make
