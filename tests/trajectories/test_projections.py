"""Projections, faces and eyes, against OpenCV and closed forms."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import uniform_filter
from scipy.spatial.transform import Rotation

from trajectories.camera import Camera
from trajectories.distributions import stream
from trajectories.errors import InputError
from trajectories.faces import faces_of
from trajectories.flow import flow_from_depth, occlusion_mask
from trajectories.ommatidia import ommatidia

PANORAMA = Camera(projection="equirectangular", width=96, height=48)
WIDE = [PANORAMA, *(Camera(projection="fisheye", width=64, height=56, fov_deg=fov) for fov in (100, 180, 220, 360))]


def posed(turns, positions=0):
    poses = np.tile(np.eye(4), (len(turns), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = Rotation.from_rotvec(turns).as_matrix(), positions
    return poses


@pytest.mark.parametrize("fov_deg", [60, 178, 220])
def test_fisheye_rays_are_those_of_opencvs_model(fov_deg):
    camera = Camera(projection="fisheye", width=90, height=70, fov_deg=fov_deg)
    focal, rays = 90 / np.radians(fov_deg), camera.lens.rays
    rows, columns = np.nonzero(rays[..., 2] > 0.01)  # OpenCV's model ends at 90 degrees from the axis
    matrix, none = np.array([[focal, 0, 44.5], [0, focal, 34.5], [0, 0, 1]]), np.zeros(3)
    found = cv2.fisheye.projectPoints(rays[None, rows, columns], none, none, matrix, np.zeros(4))[0][0]
    assert np.abs(found - np.column_stack([columns, rows])).max() < 1e-9
    radii = np.hypot(*(np.indices((70, 90)).T - [34.5, 44.5]).T)
    assert np.array_equal(np.isnan(rays[..., 0]), radii > 45)
    assert np.nanmax(np.abs(np.arccos(rays[..., 2]) - radii / focal)) < 1e-9


def test_a_panorama_runs_from_behind_on_the_left_to_behind_on_the_right():
    columns, rows, _ = PANORAMA.lens.project([[-1e-9, 0, -1], [-1, 0, 0], [0, 0, 1], [1, -1, 0], [1e-9, 1, -1e-3]])
    assert columns == pytest.approx([-0.5, 23.5, 47.5, 71.5, 95.5], abs=1e-3)
    assert rows == pytest.approx([23.5, 23.5, 23.5, 11.5, 47.5], abs=0.02)


@given(st.sampled_from([Camera(), *WIDE]), st.integers(0, 100))
def test_a_point_comes_back_from_its_pixel_and_depth(camera, seed):
    points = stream(seed).normal(size=(50, 3))
    columns, rows, depth = camera.lens.project(points)
    seen = np.isfinite(depth)
    assert np.array_equal(seen, (points[:, 2] > 0) | (camera.projection != "pinhole"))
    assert np.allclose((camera.lens.unproject(columns, rows) * depth[:, None])[seen], points[seen])


def test_flow_across_a_panoramas_edge_takes_the_short_way():
    poses, depth = posed([[0, 0, 0], [0, np.radians(3 * 360 / 96), 0]]), np.full((2, 48, 96), 5.0)
    assert np.allclose(flow_from_depth(depth, poses, PANORAMA.lens), [-3, 0], atol=1e-4)
    assert not occlusion_mask(depth, poses, PANORAMA.lens).any()


def test_a_pinholes_lens_gives_the_flow_of_its_matrix():
    camera, rng = Camera(width=20, height=12), stream(0)
    depth, poses = rng.uniform(1, 9, (3, 12, 20)), posed(rng.normal(0, 0.2, (3, 3)), rng.normal(0, 0.3, (3, 3)))
    for function in flow_from_depth, occlusion_mask:
        by_lens, by_matrix = (function(depth, poses, one) for one in (camera.lens, camera.intrinsics))
        assert np.allclose(by_lens, by_matrix, atol=1e-3, equal_nan=True)


def face_rays(faces):
    """(faces, side, side, 3), at planar depth 1."""
    return np.einsum("fij,yxj->fyxi", faces.turns, faces.camera.lens.rays)


@pytest.mark.parametrize("camera", WIDE)
def test_the_filter_keeps_coarse_detail_and_removes_fine_detail_everywhere(camera):
    faces, rays = faces_of(camera), camera.lens.rays
    samples = face_rays(faces) / np.linalg.norm(face_rays(faces), axis=-1, keepdims=True)
    inner = cv2.erode(np.isfinite(rays[..., 0]).astype(np.uint8), np.ones((3, 3)), borderValue=0) | camera.lens.wraps
    for axis in stream(1).normal(size=(4, 3)):
        waves = axis / np.linalg.norm(axis) * camera.focal * 2 * np.pi / 24  # 24 pixels long, or more
        found = (faces.weights @ np.sin(samples @ waves).ravel()).reshape(inner.shape)
        assert np.abs(found - np.sin(rays @ waves))[inner > 0].max() < 0.02
    checks = (-1) ** np.indices(samples.shape[1:3]).sum(axis=0) * np.ones((len(samples), 1, 1))
    assert np.quantile(np.abs(faces.weights @ checks.ravel()), 0.99) < 0.25
    assert np.array_equal(faces.colours(np.full(samples.shape, 255, np.uint8))[..., 0], np.isfinite(rays[..., 0]) * 255)


@pytest.mark.parametrize("camera", WIDE)
def test_range_from_faces_is_exact_on_planes_and_never_between_two_objects(camera):
    def seen(rays):
        """Tilted ground, sky, and a near disc across the faces' edges."""
        with np.errstate(divide="ignore"):
            ground, disc = (1 / np.maximum(rays @ normal, 0) for normal in ([0.02, 0.1, 0.01], [0.5, 0.4, 0.5]))
        return np.where(disc * np.linalg.norm(rays, axis=-1) < 1.4, disc, ground), ground, disc

    faces, shown = faces_of(camera), np.isfinite(camera.lens.rays[..., 0])
    found, (truth, ground, disc) = faces.ranges(seen(face_rays(faces))[0]), seen(camera.lens.rays)
    assert np.array_equal(np.isnan(found), ~shown)
    assert np.isclose(found, truth, rtol=1e-4)[shown].mean() > 0.9
    slack = 1 / camera.focal  # half a pixel's change in inverse range
    assert (np.minimum(np.abs(1 / found - 1 / ground) / 0.1, np.abs(1 / found - 1 / disc) / 0.8)[shown] < slack).all()


@given(st.integers(0, 100))
def test_eyes_sit_on_the_head_and_converge_on_what_it_fixates(seed):
    rng = stream(seed)
    position, head = rng.uniform(-0.1, 0.1, 3), posed(rng.normal(size=(4, 3)), rng.normal(size=(4, 3)))
    eyes = [{"name": "ahead", "position": position.tolist()}, {"name": "aside", "yaw_deg": 90, "pitch_deg": 30}]
    points = head[:, :3, 3] + head[:, :3, 2] * rng.uniform(0.3, 9, (4, 1))
    ahead, aside = Camera(eyes=eyes).eye_poses(head, points).values()
    assert np.allclose(ahead[:, :3, 3], head[:, :3, 3] + head[:, :3, :3] @ position)
    assert np.allclose(np.cross(ahead[:, :3, 2], points - ahead[:, :3, 3]), 0)
    assert np.allclose(aside[:, :3, 2], head[:, :3, :3] @ [0.75**0.5, -0.5, 0])


def test_human_eyes_converge_by_3_6_degrees_at_a_metre():
    camera = Camera(eyes=[{"name": "l", "position": [-0.0315, 0, 0]}, {"name": "r", "position": [0.0315, 0, 0]}])
    left, right = camera.eye_poses(np.eye(4)[None], np.array([[0, 0, 1.0]])).values()
    assert np.degrees(np.arccos(left[0, :, 2] @ right[0, :, 2])) == pytest.approx(3.608, abs=1e-3)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"fov_deg": 171}, "fisheye"),
        ({"projection": "equirectangular", "fov_deg": 120}, "Leave fov_deg out"),
        ({"projection": "fisheye", "width": 4096}, "at most 2048"),
        ({"projection": "cube"}, "'pinhole', 'fisheye' or 'equirectangular'"),
        ({"eyes": [{"name": "left"}, {"name": " Left"}]}, "2 eyes have the name 'left'"),
        ({"eyes": [{"name": "a.b"}]}, "eyes.0.name"),
        ({"eyes": [{"name": "all"}]}, "eyes.0.name"),
        ({"eyes": [{"position": [0, 0, 0]}]}, "eyes.0.name: this key is required"),
        ({"eyes": [{"name": "left", "position": [-31.5, 0, 0]}]}, "in metres"),
        ({"eyes": [{"name": "left", "position": [1, 0]}]}, "three numbers"),
        ({"eyes": [{"name": "left", "yaw": 3}]}, "yaw_deg"),
        ({"eyes": [{"name": name} for name in "ab"], "width": 4000, "height": 2000}, "for 2 eyes is too large"),
    ],
)
def test_a_wrong_camera_is_refused(table, cause):
    with pytest.raises(InputError, match=cause):
        Camera.parse(table)


def test_only_a_pinhole_has_intrinsics():
    with pytest.raises(InputError, match="lens"):
        _ = Camera.parse({"Projection": " FISHEYE "}).intrinsics


def test_ommatidia_are_the_box_means_on_flyviss_lattice():
    camera = Camera(projection="fisheye", width=469, height=469, fov_deg=469 * 5.8 / 13)
    frames = stream(0).integers(0, 256, (2, 469, 469, 3), np.uint8)
    centres = [(int(13 * (u + v / 2)), 13 * v) for u in range(-15, 16) for v in range(-15, 16) if abs(u + v) <= 15]
    grey = np.stack([cv2.cvtColor(frame.astype("f4") / 255, cv2.COLOR_RGB2GRAY) for frame in frames])
    expected = uniform_filter(grey, (1, 13, 13))[:, *(np.array(centres).T + 234)]
    assert ommatidia(frames[None], camera).shape == (1, 2, 1, 721)
    assert np.abs(ommatidia(frames, camera)[:, 0] - expected).max() < 1e-5
    for fov_deg, side in (203, 64), (203, 65), (300, 40):
        camera = Camera(projection="fisheye", width=side, height=side, fov_deg=fov_deg)
        assert ommatidia(np.full((side, side, 3), 255), camera) == pytest.approx(1)
    with pytest.raises(InputError, match="203 degrees"):
        ommatidia(np.zeros((112, 112, 3)), Camera(projection="fisheye"))
