import cv2
import numpy as np
import pytest

from simgen.worlds.catalog import BUILT_IN
from trajectories.flow import occlusion_mask
from trajectories.simulator import CLASSES

CAMERAS = [
    {"width": width, "height": height, "fov_deg": fov, "frames": 3}
    for width, height, fov in [(112, 112, 120), (97, 61, 75), (45, 131, 40), (201, 77, 150)]
]
SEEN = {
    "neighborhood": {"sky", "ground", "road", "building", "fence", "foliage", "wood", "vehicle", "pole", "object"},
    "forest": {"sky", "ground", "foliage", "wood", "rock"},
    "blocks": {"sky", "ground", "building", "object"},
    "mountains": {"sky", "ground", "rock", "foliage", "wood"},
    "indoor": {"floor", "wall", "ceiling", "furniture", "object", "foliage", "sky", "ground", "wood"},
    "arena": {"floor", "wall", "ceiling", "object"},
    "dots": {"sky", "object"},
}
SCENE = """
from simgen.worlds import Material, Model, World, box, sheet

def world(rng):
    scene = World()
    scene.add(sheet(2000, 2000, Material("road")))
    scene.stand_on(sheet(1, 1, Material()))
    scene.add(box(2, 60, 5, Material("building")).moved(x=6))
    scene.place(Model(box(2, 60, 1, Material("fence"))), [-5, 0, 0])
    return scene
"""


def pixels(clip):
    height, width = clip.depth.shape[1:]
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(float)


def points(clip, k):
    """Where in the world each pixel of a frame is. The sky is put very far away."""
    (focal, _, cx), (_, _, cy), _ = clip.info["intrinsics"]
    rays = np.dstack([(pixels(clip) - (cx, cy)) / focal, np.ones(clip.depth.shape[1:])])
    pose = np.array(clip.info["poses"][k])
    return (rays * np.minimum(clip.depth[k], 1e9)[..., None]) @ pose[:3, :3].T + pose[:3, 3]


@pytest.mark.parametrize("camera", CAMERAS)
@pytest.mark.parametrize("world", ["neighborhood", "forest", "indoor"])
def test_flow_is_where_opencv_projects_each_point(film, world, camera):
    for clip in film(world, 2, camera):
        for k, flow in enumerate(clip.flow):
            view, intrinsics = np.linalg.inv(clip.info["poses"][k + 1]), np.array(clip.info["intrinsics"])
            turn = cv2.Rodrigues(view[:3, :3])[0]
            there = cv2.projectPoints(points(clip, k).reshape(-1, 3), turn, view[:3, 3], intrinsics, None)[0]
            assert np.abs(there.reshape(flow.shape) - pixels(clip) - flow).max() < 0.002


def left_by_warping(clips, scale=1):
    """The share of the difference between frames that is left after warping, over the pixels that stay in sight."""
    warped = plain = 0
    for clip in clips:
        frames, hidden = np.float32(clip.rgb), occlusion_mask(clip.depth, clip.info["poses"], clip.info["intrinsics"])
        for k, flow in enumerate(clip.flow):
            places = np.float32(pixels(clip) + scale * flow)
            back = cv2.remap(frames[k + 1], places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            warped += np.abs(back - frames[k])[~hidden[k]].sum()
            plain += np.abs(frames[k + 1] - frames[k])[~hidden[k]].sum()
    return warped / plain


@pytest.mark.parametrize("camera", CAMERAS)
@pytest.mark.parametrize("world", [world for world in BUILT_IN if world != "dots"])
def test_warping_by_the_flow_explains_most_of_the_change(film, world, camera):
    assert left_by_warping(film(world, 16, camera)) < 0.35


@pytest.mark.parametrize("world", BUILT_IN)
def test_a_tenth_more_or_less_flow_warps_worse(film, world):
    clips = film(world, 8, CAMERAS[1])
    assert left_by_warping(clips) < min(left_by_warping(clips, 0.9), left_by_warping(clips, 1.1))


@pytest.mark.parametrize("camera", CAMERAS)
def test_each_pixel_has_the_class_of_the_thing_at_its_depth(film, tmp_path, camera):
    (tmp_path / "scene.py").write_text(SCENE)
    found = set()
    for clip in film(str(tmp_path / "scene.py"), 6, camera):
        for k, classes in enumerate(clip.segmentation):
            _, east, down = np.moveaxis(points(clip, k), 2, 0)
            expected = np.select(
                [np.isinf(clip.depth[k]), down > -1e-3, east > 0], ["sky", "road", "building"], "fence"
            )
            at_a_foot = (down > -1e-3) & (np.minimum(abs(east - 5), abs(east + 4)) < 2e-3)
            assert (np.array(CLASSES)[classes] == expected)[~at_a_foot].all()
            found |= set(expected.ravel())
    assert found == {"sky", "road", "building", "fence"}


@pytest.mark.parametrize("world", BUILT_IN)
def test_a_world_shows_its_own_classes_and_sky_is_where_depth_is_infinite(film, world):
    clips = film(world, 24)
    assert {CLASSES[number] for number in np.unique([clip.segmentation for clip in clips])} == SEEN[world]
    assert all(np.array_equal(clip.segmentation == 0, np.isinf(clip.depth)) for clip in clips)
