import json
import subprocess
import sys
import tracemalloc
from collections import Counter
from itertools import product

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from shards.clip import decode
from shards.hdf5 import export_corpus, import_corpus
from shards.hdf5.exporting import lay_out
from shards.hdf5.layout import read_row, write_row
from shards.manifest import SPLITS, Manifest
from shards.store import Store
from shards.tar import read_shard, write_shard
from shards.verify import verify
from tests.unreal_envs.rigging import official_python
from trajectories.errors import InputError, RunError
from trajectories.labels import LABELS
from trajectories.paths.straight import Glide

COLUMNS = ["heading_pitch", "heading_yaw", "pitch", "rotation_pitch", "rotation_yaw", "speed", "x", "y", "yaw", "z"]
TIMES = (np.arange(10) - 4.5) / 30


def their_poses(row, times):
    """The authors' rule, as camera-to-world matrices."""
    azimuth, dip = row["yaw"] + row["heading_yaw"], row["pitch"] + row["heading_pitch"]
    velocity = row["speed"] * np.array([np.cos(azimuth) * np.cos(dip), np.sin(azimuth) * np.cos(dip), np.sin(dip)])
    poses = np.tile(np.eye(4), (len(times), 1, 1))
    for pose, t in zip(poses, times, strict=True):
        yaw, pitch = row["yaw"] + t * row["rotation_yaw"], row["pitch"] + t * row["rotation_pitch"]
        forward = np.array([np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), -np.sin(pitch)])
        right = np.array([-np.sin(yaw), np.cos(yaw), 0])
        place = np.array([row["x"], row["y"], row["z"]]) + t * velocity
        pose[:3] = np.column_stack([right, np.cross(forward, right), forward, place])
    return poses


def write_theirs(root, environment="nh", rows=23, seed=0, size=(6, 8)):
    rng, path = np.random.default_rng(seed), root / environment / "2021-02-03T035302" / "output.h5"
    table = np.zeros(rows, [(column, "f8") for column in COLUMNS])
    for column in COLUMNS:
        table[column] = rng.uniform(0, 3, rows) if column == "speed" else rng.normal(0, 0.3, rows)
    path.parent.mkdir(parents=True)
    with h5py.File(path, "w") as file:
        file["labels"], file["videos"] = table, rng.integers(0, 256, (rows, 40, 3, *size), np.uint8)
        file["short_videos"], file["depth"] = file["videos"][:, 15:25], np.ones((rows, *size))
    return path


def clips_of(corpus):
    store = Store(corpus)
    return {key: decode(key, members) for one in Manifest.read(store).shards for key, members in read_shard(store, one)}


@pytest.fixture
def imported(tmp_path):
    write_theirs(tmp_path / "theirs")
    write_theirs(tmp_path / "theirs", "trap", rows=17, seed=1)
    import_corpus(tmp_path / "theirs", tmp_path / "corpus", shard_size=8)
    return tmp_path / "corpus"


def test_import_keeps_frames_and_splits_and_gives_true_labels(imported, tmp_path):
    manifest, clips = verify(imported), clips_of(imported)
    assert Counter(key.split("-")[0] for key in clips) == {"train": 33, "val": 4, "test": 3}
    assert set(manifest.shards[0].environments) == {"nh", "trap"}
    assert len({str(clip.info["source"]) for clip in clips.values()}) == 40
    for key, clip in clips.items():
        name, row = clip.info["source"].values()
        assert key.split("-")[0] == {4: "val", 9: "test"}.get(row % 10, "train")
        assert (clip.info["environment"], clip.info["height"]) == (name.split("/")[0], None)
        with h5py.File(tmp_path / "theirs" / name) as file:
            theirs = file["labels"][row]
            np.testing.assert_array_equal(clip.rgb, np.moveaxis(file["short_videos"][row], 1, -1))
        np.testing.assert_allclose(clip.info["poses"], their_poses(theirs, TIMES), atol=1e-12)
        now, soon = their_poses(theirs, [0, 1])
        yaw, pitch, yaw_rate, pitch_rate, speed = (clip.info[label] for label in LABELS)
        heading = np.array([np.cos(pitch) * np.sin(yaw), -np.sin(pitch), np.cos(pitch) * np.cos(yaw)])
        np.testing.assert_allclose(speed * heading, (np.linalg.inv(now) @ soon)[:3, 3], atol=1e-12)
        assert (yaw_rate, pitch_rate) == (theirs["rotation_yaw"], theirs["rotation_pitch"])


def test_their_heading_pitch_is_mended():
    row = dict.fromkeys(COLUMNS, 0.0) | {"speed": 1, "pitch": 0.1, "heading_pitch": 0.2}
    assert read_row(row, TIMES)[0].heading_pitch == pytest.approx(-0.4)  # it looks 0.1 up and travels 0.3 down


angle, rate = st.floats(-3.1, 3.1), st.floats(-60, 60)


@given(angle, st.floats(-1.5, 1.5), rate, rate, st.floats(0, 50), st.floats(-1.57, 1.57), angle)
def test_a_row_gives_the_true_pose_by_their_rule_and_the_same_labels_back(yaw, pitch, turn, nod, speed, gaze, facing):
    motion = Glide(yaw, pitch, turn, nod, speed, 1.5, gaze)
    poses = motion.poses(np.array([30, -4, 2]), facing, TIMES)
    order = ["x", "y", "z", "yaw", "pitch", "speed", "heading_yaw", "heading_pitch", "rotation_yaw", "rotation_pitch"]
    row = dict(zip(order, write_row(vars(motion) | {"poses": poses}, TIMES), strict=True))
    np.testing.assert_allclose(their_poses(row, TIMES), poses, atol=1e-9)
    back, _ = read_row(row, TIMES)
    assert [getattr(back, label) for label in LABELS] == pytest.approx([yaw, pitch, turn, nod, speed], abs=1e-9)


@given(
    st.dictionaries(
        st.tuples(st.sampled_from(SPLITS), st.sampled_from(["a", "A", "../b", "mixed"])), st.integers(1, 60)
    )
)
def test_every_clip_gets_a_row_of_its_own_split(counts):
    plan = lay_out(counts)
    assert {kind: len(slots) for kind, slots in plan.slots.items()} == counts
    taken = sorted(slot for slots in plan.slots.values() for slot in slots)
    assert taken == sorted((file, row) for file, rows in plan.rows.items() for row in range(rows))
    assert len({file.casefold() for file in plan.rows}) == len(plan.rows) and ".." not in str(plan.rows)
    assert all(rows > 1 for file, rows in plan.rows.items() if file != "surplus.h5")
    trained = sum(clips for (split, _), clips in counts.items() if split == "train")
    for (split, _), slots in plan.slots.items():
        for file, row in slots:
            if file == "surplus.h5":
                assert split != "train" or trained == 1
            else:
                assert split == {4: "val", 9: "test"}.get(row % 10, "train")


def test_no_count_of_clips_leaves_a_file_of_one_row():
    for train, val, test in [*product(range(2, 30), range(4), range(4)), (2881, 360, 360), (2882, 360, 360)]:
        for other in "ab":
            plan = lay_out({("train", "a"): train, ("val", other): val, ("test", other): test})
            assert all(rows > 1 for file, rows in plan.rows.items() if file != "surplus.h5")
            assert all(file != "surplus.h5" for file, _ in plan.slots["train", "a"])


def test_the_default_splits_need_no_surplus_and_files_stay_small():
    plan = lay_out(
        {(split, name): clips for name in "ab" for split, clips in zip(SPLITS, (3208, 401, 401), strict=True)}
    )
    assert plan.rows == {f"{name}/00000{n}/output.h5": rows for name in "ab" for n, rows in enumerate((3600, 410))}


def test_export_then_import_gives_the_same_clips(imported, tmp_path, cli):
    assert "authors' convention" in cli("export", imported, tmp_path / "exported").stdout
    assert cli("import", tmp_path / "exported", tmp_path / "again", "--codec", "NPY").stdout.startswith("40 clips")
    before, after = clips_of(imported), clips_of(tmp_path / "again")
    assert before.keys() == after.keys()
    for key, clip in before.items():
        np.testing.assert_array_equal(after[key].rgb, clip.rgb)
        assert after[key].info["environment"] == clip.info["environment"]
        for name in (*LABELS, "poses", "intrinsics"):
            np.testing.assert_allclose(after[key].info[name], clip.info[name], atol=1e-9)


PYTABLES = """
import json, sys, warnings
from pathlib import Path
import numpy as np, tables
warnings.simplefilter("error")
command, root = sys.argv[1], Path(sys.argv[2])
if command == "write":
    columns = "x y z yaw pitch speed heading_yaw heading_pitch rotation_yaw rotation_pitch".split()
    (root / "nh/run").mkdir(parents=True)
    rng = np.random.default_rng(0)
    with tables.open_file(root / "nh/run/output.h5", "w") as file:
        table = file.create_table("/", "labels", {column: tables.Float64Col() for column in columns})
        arrays = [file.create_earray("/", name, tables.UInt8Atom(), (0, frames, 3, 6, 8))
                  for name, frames in (("videos", 40), ("short_videos", 10))]
        for _ in range(20):
            video = rng.integers(0, 256, (1, 40, 3, 6, 8), np.uint8)
            table.append([tuple(rng.uniform(0, 1, 10))])
            arrays[0].append(video), arrays[1].append(video[:, 15:25])
found = []
for path in sorted(root.glob("*/*/*.h5")):
    with tables.open_file(path) as file:
        repr(file), repr(file.root._v_attrs)
        for index, row in enumerate(file.get_node("/labels").iterrows()):
            clip = {name: row[name] for name in row.table.colnames} | {"split": index % 10}
            found.append(clip | {name: file.root[name][index].tolist() for name in ("videos", "short_videos")})
print(json.dumps(found))
"""


def test_pytables_writes_what_we_import_and_reads_what_we_export(tmp_path):
    def pytables(*arguments):
        return json.loads(subprocess.check_output([official_python(), "-c", PYTABLES, *arguments]))

    written = pytables("write", tmp_path / "theirs")
    import_corpus(tmp_path / "theirs", tmp_path / "corpus", long=True)
    export_corpus(tmp_path / "corpus", tmp_path / "exported")
    for before, after in zip(written, pytables("read", tmp_path / "exported"), strict=True):
        for name in ("split", "videos", "short_videos"):
            assert after[name] == before[name]
        np.testing.assert_allclose(their_poses(after, TIMES), their_poses(before, TIMES), atol=1e-9)


def test_an_import_is_finished_by_running_it_again_but_not_from_other_files(imported, tmp_path):
    whole = {path.name: path.read_bytes() for path in imported.glob("*.tar")}
    (imported / "train-000001.tar").unlink()
    import_corpus(tmp_path / "theirs", imported, shard_size=8)
    assert {path.name: path.read_bytes() for path in imported.glob("*.tar")} == whole
    write_theirs(tmp_path / "theirs", "blocks", seed=2)
    with pytest.raises(InputError, match="other settings"):
        import_corpus(tmp_path / "theirs", imported, shard_size=8)


def test_links_and_stray_files_bring_nothing_in_twice(tmp_path):
    path = write_theirs(tmp_path / "theirs")
    path.with_name("._output.h5").write_text("left by macOS")
    path.with_name("copy.h5").symlink_to(path)
    (path.parent / "loop").symlink_to(tmp_path / "theirs")
    (tmp_path / "theirs" / "trap").symlink_to(write_theirs(tmp_path / "elsewhere", rows=5).parent.parent)
    assert import_corpus(tmp_path / "theirs", tmp_path / "corpus").clips == 28


def replace(name, change):
    def spoil(path):
        with h5py.File(path, "r+") as file:
            value = change(file.pop(name)[:])
            if value is not None:
                file[name] = value

    return spoil


def with_nan(table):
    table["speed"][7] = np.nan
    return table


def stored_outside(path):
    with h5py.File(path, "r+") as file:
        shape = file.pop("short_videos").shape
        file.create_dataset("short_videos", shape, "u1", external=[(str(path.with_name("private")), 0, 10**6)])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "cannot be read as HDF5"),
        (lambda path: path.unlink(), r"no \.h5 file below"),
        (replace("labels", lambda table: None), "has no /labels"),
        (replace("labels", lambda table: table[COLUMNS[1:]]), "lacks the columns heading_pitch"),
        (replace("labels", with_nan), "row 7 of /labels, speed is not a finite"),
        (replace("labels", lambda table: table[:-1]), "has 23 clips but /labels has 22 rows"),
        (replace("short_videos", lambda videos: videos / 255), "not uint8"),
        (replace("short_videos", lambda videos: h5py.ExternalLink("other.h5", "/videos")), "in the file itself"),
        (stored_outside, "in the file itself"),
        (lambda path: write_theirs(path.parents[2], "trap", size=(8, 8)), "Import them apart"),
    ],
)
def test_a_bad_source_is_named_and_nothing_is_written(tmp_path, spoil, cause):
    spoil(write_theirs(tmp_path / "theirs"))
    with pytest.raises(InputError, match=cause):
        import_corpus(tmp_path / "theirs", tmp_path / "corpus")
    assert not (tmp_path / "corpus").exists()


def test_export_overwrites_nothing_and_leaves_nothing_when_it_fails(imported, tmp_path):
    with pytest.raises(InputError, match="not an empty folder"):
        export_corpus(imported, tmp_path / "theirs")
    shard = imported / "test-000000.tar"
    shard.write_bytes(shard.read_bytes()[::-1])
    with pytest.raises(RunError, match=r"test-000000\.tar.*damaged"):
        export_corpus(imported, tmp_path / "exported")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["corpus", "theirs"]


def export_in_child(corpus, out, before="pass", report="None"):
    code = f"import os, resource, sys; from shards.hdf5 import export_corpus; {before}\n"
    code += f"export_corpus(*sys.argv[1:], report=lambda done, total: {report})"
    return subprocess.run([sys.executable, "-c", code, corpus, out], capture_output=True, text=True)


LIMIT = "resource.setrlimit(resource.RLIMIT_FSIZE, ({0}, {0}))"  # writes past it fail, as on a full disk


@pytest.mark.parametrize("when", [{"before": LIMIT.format(500)}, {"report": f"done == 5 and {LIMIT.format(9000)}"}])
def test_a_failed_write_is_an_error_and_no_crash(imported, tmp_path, when):
    ended = export_in_child(imported, tmp_path / "exported", **when)
    assert ended.returncode == 1 and "RunError: Cannot write" in ended.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["corpus", "theirs"]


@pytest.mark.parametrize("exists", [False, True])
def test_the_next_export_clears_away_a_killed_one(imported, tmp_path, exists):
    out = tmp_path / "exported"
    if exists:
        out.mkdir()
    assert export_in_child(imported, out, report="done == 5 and os.kill(os.getpid(), 9)").returncode == -9
    assert not list(out.glob("*/*/*.h5"))
    files = export_corpus(imported, out)
    assert not list(tmp_path.rglob(".*")) and sorted(out.rglob("*.h5")) == sorted(files)


def turn(axis, angles):
    return Rotation.from_rotvec(np.outer(angles, np.eye(3)[axis])).as_matrix()


@pytest.mark.parametrize(
    ("rotations", "shifts", "cause"),
    [
        (turn(2, 0 * TIMES + 0.01), 0, "is rolled"),
        (turn(2, 0.1 * TIMES), 0, "is rolled"),
        (turn(0, TIMES**2), 0, "changing rate"),
        (np.eye(3), 0.1 * TIMES**2, "curves or changes speed"),
    ],
)
def test_motion_that_their_layout_cannot_describe_is_refused(imported, tmp_path, rotations, shifts, cause):
    store = Store(imported)
    manifest = Manifest.read(store)
    clips = [decode(*stored) for stored in read_shard(store, manifest.shards.pop())]
    poses = np.array(clips[-1].info["poses"])
    poses[:, :3, :3], poses[:, 0, 3] = poses[:, :3, :3] @ rotations, poses[:, 0, 3] + shifts
    clips[-1].info["poses"] = poses.tolist()
    manifest.shards.append(write_shard(store, "test", 0, clips, "png"))
    manifest.write(store)
    with pytest.raises(InputError, match=f"in {clips[-1].key}, .*{cause}"):
        export_corpus(imported, tmp_path / "new" / "exported")
    assert not (tmp_path / "new").exists()


def test_memory_stays_far_below_the_frames(tmp_path):
    write_theirs(tmp_path / "theirs", rows=200, size=(32, 48))
    tracemalloc.start()
    try:
        import_corpus(tmp_path / "theirs", tmp_path / "corpus", long=True, codec="npy")
        export_corpus(tmp_path / "corpus", tmp_path / "exported")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 200 * 40 * 3 * 32 * 48 / 2
