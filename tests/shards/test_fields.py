import numpy as np
import pytest

from shards.card import write_card
from shards.clip import Clip, decode, encode
from shards.dataset import ClipDataset
from shards.fields import ENTRIES, FIELDS, OUTPUTS, clip_arrays
from shards.manifest import Manifest
from shards.store import Store
from shards.tar import write_shard
from trajectories.camera import Camera

CAMERA = Camera(width=6, height=4, frames=3)
INFO = dict.fromkeys(ENTRIES, 0) | {"poses": [np.eye(4).tolist()] * 3, "environment": "e", "conditions": {}}


@pytest.mark.parametrize("codec", ["png", "npy"])
def test_every_field_is_written_read_and_described(tmp_path, codec):
    rng, store, layout = np.random.default_rng(0), Store(tmp_path), clip_arrays(CAMERA, OUTPUTS, codec)
    arrays = {name: rng.uniform(0, 255, one.shape).astype(one.field.dtype) for name, one in layout.items()}
    shard = write_shard(store, "train", 0, [Clip("train-000000000", INFO, arrays)], codec)
    config = {"camera": CAMERA.model_dump(), "outputs": OUTPUTS, "codec": codec}
    (manifest := Manifest(complete=True, config=config, shards=[shard])).write(store)
    write_card(store, manifest)
    item = ClipDataset(tmp_path, outputs=OUTPUTS)[0]
    for name in FIELDS:
        np.testing.assert_array_equal(item[name].numpy(), arrays[name], strict=True)
        assert f"`KEY.{layout[name].member}`" in (tmp_path / "README.md").read_text()


def test_an_array_is_stored_as_the_field_that_ends_its_name():
    arrays = {"left.rgb": np.full((3, 4, 6, 3), 7, np.uint8), "left.flow": np.ones((2, 4, 6, 2), np.float32)}
    members = encode(Clip("k", INFO, arrays), "png")
    assert list(members) == ["json", "left.rgb.png", "left.flow.npy"]
    np.testing.assert_equal(decode("k", members).arrays, arrays)
