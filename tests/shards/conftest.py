import pytest

from shards.store import Store
from tests.shards.s3 import serving


@pytest.fixture
def s3(tmp_path):
    with serving(tmp_path) as server:
        yield server


@pytest.fixture(params=["folder", "s3", "memory"])
def store(request, tmp_path):
    """An empty store of each kind: a folder, an object store, and a remote file system that renames."""
    if request.param == "s3":
        request.getfixturevalue("s3")
        return Store("s3://bucket/corpus")
    return Store(tmp_path / "corpus" if request.param == "folder" else f"memory://{tmp_path}")
