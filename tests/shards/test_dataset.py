"""What a dataset gives beside frames, and several corpora at once."""

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from shards.clip import Clip, decode
from shards.dataset import ClipDataset
from shards.index import write_index
from shards.manifest import Manifest
from shards.store import Store
from shards.stream import ClipStream
from shards.tar import read_shard, write_shard
from tests.released.cases import HERE
from tests.train.synthetic import make_corpus
from trajectories.errors import InputError
from trajectories.labels import OMEGA

OLD = HERE / "corpus"


def test_the_first_releases_clips_have_omega_and_velocities():
    dataset = ClipDataset(OLD, outputs=["poses", "linear_velocity", "angular_velocity"])
    for batch in ClipStream(dataset, 16):
        before, after = batch["poses"][:, 4, :3, :3].double(), batch["poses"][:, 5, :3, :3].double()
        omega = 30 * Rotation.from_matrix((before.mT @ after).numpy()).as_rotvec()
        np.testing.assert_allclose(np.column_stack([batch[name] for name in OMEGA]), omega, atol=1e-4)
        np.testing.assert_allclose(batch["angular_velocity"][:, 4:6].mean(1), omega, atol=1e-4)
        yaw, pitch = batch["heading_yaw"], batch["heading_pitch"]
        heading = torch.stack([pitch.cos() * yaw.sin(), -pitch.sin(), pitch.cos() * yaw.cos()], 1)
        velocity = batch["linear_velocity"][:, 4:6].mean(1)
        np.testing.assert_allclose(velocity, batch["speed"][:, None] * heading, atol=2e-3)


def test_new_clips_store_omega(tmp_path):
    assert b'"omega_z"' in (make_corpus(tmp_path, 1, 0, 0) / "train-000000.tar").read_bytes()


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize("cache", [False, True])
def test_any_entry_of_the_json_can_be_asked_for(tmp_path, cache, indexed):
    store = Store(make_corpus(tmp_path, 6, 0, 0, shard=3))
    manifest = Manifest.read(store)

    def enriched(clip):
        number = int(clip.key[-1])
        more = {
            "conditions": {"season": "winter", "fog": number / 8} if number > 3 else {},
            "factors": {"motion.speed": number, "texture": "dots" if number > 3 else 2},
            "saccade": [frame == number for frame in range(5)],
        }
        return Clip(clip.key, clip.info | more, clip.arrays)

    for at, shard in enumerate(manifest.shards):
        clips = [enriched(decode(*stored)) for stored in read_shard(store, shard)]
        manifest.shards[at] = write_shard(store, "train", at, clips, "png")
    manifest.write(store)
    if indexed:
        write_index(store, manifest)
    dataset = ClipDataset(tmp_path, outputs=["conditions", "factors", "saccade", "environment"])
    for loader in ClipStream(dataset, 6, shuffle=False, cache=cache), torch.utils.data.DataLoader(dataset, 6):
        [batch] = loader
        np.testing.assert_array_equal(batch["conditions.fog"], [np.nan] * 4 + [0.5, 0.625])
        assert batch["conditions.season"] == [""] * 4 + ["winter"] * 2
        assert batch["factors.motion.speed"].tolist() == list(range(6))
        assert batch["factors.texture"] == ["2"] * 4 + ["dots"] * 2
        assert batch["environment"] == ["town"] * 4 + ["wood"] * 2
        assert torch.equal(batch["saccade"], torch.eye(6, 5, dtype=bool))


def test_a_name_that_the_clips_lack_is_refused():
    with pytest.raises(InputError, match=r"Did you mean 'conditions\.fog'"):
        ClipDataset(OLD, outputs=["conditions.fogg"])
    with pytest.raises(InputError, match="Did you mean 'poses'"):
        ClipDataset(OLD, outputs=["pose"])


def test_several_corpora_follow_one_another(tmp_path):
    one, other = make_corpus(tmp_path / "a", 5, 2, 0), make_corpus(tmp_path / "b", 7, 0, 0, codec="npy", seed=1)
    both = ClipDataset([one, other])
    apart = [*ClipDataset(one), *ClipDataset(other)]
    for batch in ClipStream(both, 4):
        for row, index in enumerate(batch["index"]):
            assert torch.equal(batch["rgb"][row], apart[index]["rgb"]) and batch["speed"][row] == apart[index]["speed"]
    assert len(both) == len(set(both.keys)) == 12 and len(ClipDataset([other, one], "val")) == 2
    assert both.identity()["sha256"] != ClipDataset([other, one]).identity()["sha256"]


def test_corpora_that_do_not_go_together_are_named(tmp_path, caplog):
    one, other = make_corpus(tmp_path / "a", 2, 0, 0, depth=True), make_corpus(tmp_path / "b", 3, 0, 0)
    for corpora, outputs, cause in [
        ([one, one], [], "the same corpus"),
        ([one, make_corpus(tmp_path / "c", 2, 0, 0, camera={"fps": 60})], [], r"camera\.fps = 30"),
        ([one, other], ["depth"], "b has no depth"),
        ([], [], "empty"),
    ]:
        with pytest.raises(InputError, match=cause):
            ClipDataset(corpora, outputs=outputs)
    assert not caplog.text
    for store in Store(one), Store(other):
        (manifest := Manifest.read(store)).config["seed"] = 0
        manifest.write(store)
    ClipDataset([one, other])
    assert "both made with seed 0" in caplog.text
