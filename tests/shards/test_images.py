import numpy as np
import pytest
import webdataset

from shards.classes import centre_class
from shards.images import ImageDataset
from shards.splits import open_split
from tests.train.objectives.scenes import write_tar
from trajectories.errors import InputError

IMAGE = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)


def test_it_reads_what_webdataset_writes(tmp_path):
    with webdataset.TarWriter(str(tmp_path / "00000.tar")) as writer:
        writer.write({"__key__": "n01/a", "png": IMAGE, "cls": 7, "json": {}})
        writer.write({"__key__": "n02/a", "jpg": np.full((8, 8, 3), (200, 100, 0), np.uint8)})
    images = open_split(tmp_path, "train")
    assert images.classes.tolist() == [7, -1] and images.keys.tolist() == [b"n01/a", b"n02/a"]
    assert np.array_equal(images.read(0)["rgb"], IMAGE[None])
    assert images.read(1)["rgb"][0, 4, 4].tolist() == pytest.approx([200, 100, 0], abs=3)


def test_any_shape_and_depth_becomes_the_middle_square_in_rgb(tmp_path):
    wide = np.pad(IMAGE.repeat(2, 0).repeat(2, 1), ((0, 0), (5, 5), (0, 0)))
    members = {"./a.PNG": wide, "a.CLS": b"\xef\xbb\xbf 3\r\n", "._a.png": b"resource fork"}
    write_tar(tmp_path / "x.tar", members | {"b.png": IMAGE[..., 0].astype(np.uint16) * 257})
    images = ImageDataset(tmp_path, size=8)
    assert images.classes.tolist() == [3, -1] and np.array_equal(images.read(0)["rgb"][0], IMAGE)
    assert np.array_equal(images.read(1)["rgb"][0], IMAGE[..., [0, 0, 0]])


def test_splits_come_from_names_or_subfolders(tmp_path):
    for number, name in enumerate(["contest-train-0.tar", "ImageNet-Validation-00.tar", "test/0.tar"]):
        write_tar(tmp_path / name, {"a.png": IMAGE, "a.cls": b"%d" % number})
    assert [ImageDataset(tmp_path, split).classes.item() for split in ("train", "val", "test")] == [0, 1, 2]
    write_tar(tmp_path / "more.tar", {"a.png": IMAGE})
    with pytest.raises(InputError, match=r"more\.tar .* names no split"):
        ImageDataset(tmp_path)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"a.png": IMAGE, "a.cls": b"cat"}, "holds 'cat', not a whole number"),
        ({"a.png": IMAGE, "a.cls": b"100000"}, "not a whole number"),
        ({"a.png": IMAGE, "a.jpg": IMAGE}, "two images"),
        ({"a.png": IMAGE, "b.cls": b"1"}, "'b' .* has a class but no"),
        ({"a.png": b""}, "'a' .* is not an image"),
        ({"a.rgb.png": IMAGE, "a.json": b"{}"}, "no manifest.json"),
    ],
)
def test_bad_members_are_named(tmp_path, members, message):
    write_tar(tmp_path / "train.tar", members)
    with pytest.raises(InputError, match=message):
        ImageDataset(tmp_path)


@pytest.mark.parametrize("length", [0, 600, 1024, 1100, 2048])
def test_a_torn_tar_is_not_taken_for_a_shorter_one(tmp_path, length):
    write_tar(tar := tmp_path / "train.tar", {f"{name}.png": IMAGE for name in "abc"})
    tar.write_bytes(tar.read_bytes()[:length])
    with pytest.raises(InputError, match=r"Cannot use train\.tar"):
        ImageDataset(tmp_path)


def test_the_class_is_that_of_the_middle_frames_centre():
    segmentation = np.zeros((10, 8, 8), np.uint8)
    segmentation[5, 2:6, 2:6] = 3
    segmentation[5, 3:5, 3:5] = 7
    assert centre_class(segmentation) == 3
