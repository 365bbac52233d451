import pytest

from tests.shards.s3 import serving
from tests.simgen.run.rig import Stage, digests


@pytest.fixture
def stage(tmp_path):
    made = Stage(tmp_path)
    yield made
    made.close()


@pytest.fixture(scope="session")
def calm(tmp_path_factory):
    """The digests of the corpus that a `stage` makes with one worker, undisturbed."""
    made = Stage(tmp_path_factory.mktemp("calm"))
    made.run("out", "--workers=1").ends()
    return digests(made.folder / "out")


@pytest.fixture
def s3(tmp_path):
    with serving(tmp_path) as server:
        yield server
