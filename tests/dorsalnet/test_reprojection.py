import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dorsalnet import Lens
from dorsalnet.reprojection import View, reproject, seen, widest_view
from trajectories.camera import Camera
from trajectories.errors import InputError

MATRIX = np.array([[250.0, 0, 163.2], [0, 262, 117.4], [0, 0, 1]])
SIZE = 240, 320
TERMS = 0.26, -0.35, -0.005, 0.003, 0.16, 0.02, -0.01, 0.03, 0.004, -0.002, 0.003, 0.001
PAPERS = View(112, 112, 120)


def rays(spread, count=2000):
    return np.c_[np.random.default_rng(0).uniform(-spread, spread, (count, 2)), np.ones(count)]


def shade(rays):
    """A smooth colour for each direction."""
    return 127 + 100 * np.sin(4 * rays / np.linalg.norm(rays, axis=-1, keepdims=True))


def assert_projects_as(found, expected):
    inside = ((expected >= -0.5) & (expected <= [319.5, 239.5])).all(1)
    assert 0.1 < inside.mean() < 0.9
    np.testing.assert_allclose(found, np.where(inside[:, None], expected, np.nan), atol=1e-6)


@pytest.mark.parametrize("count", [0, 4, 5, 8, 12])
def test_a_pinhole_projects_as_opencv_does(count):
    terms = np.array([TERMS[:count]])
    expected = cv2.projectPoints(rays(0.65), np.zeros(3), np.zeros(3), MATRIX, terms if count else None)[0]
    assert_projects_as(Lens(intrinsics=MATRIX, distortion=terms).project(rays(0.65), SIZE), expected.reshape(-1, 2))


def test_a_fisheye_projects_as_opencv_does():
    terms = np.array([0.05, -0.02, 0.01, -0.001])
    expected = cv2.fisheye.projectPoints(rays(1.5)[None], np.zeros(3), np.zeros(3), MATRIX, terms)[0]
    lens = Lens(intrinsics=MATRIX, distortion=terms, projection="fisheye")
    assert_projects_as(lens.project(rays(1.5), SIZE), expected.reshape(-1, 2))


def test_rays_that_a_polynomial_folds_back_are_unseen():
    terms, far = np.array([-0.3, 0, 0, 0]), np.array([[1.8, 0, 1], [0, 0, -1]])
    assert 0 < cv2.projectPoints(far[:1], np.zeros(3), np.zeros(3), MATRIX, terms)[0].ravel()[0] < 320
    assert np.isnan(Lens(intrinsics=MATRIX, distortion=terms).project(far, SIZE)).all()


@given(
    st.sampled_from([("pinhole", 40), ("pinhole", 75), ("pinhole", 150), ("fisheye", 100), ("fisheye", 220)])
    | st.just(("equirectangular", 360)),
    st.integers(150, 700),
    st.integers(150, 500),
)
def test_each_pixel_shows_its_own_direction(optics, width, height):
    camera = Camera(projection=optics[0], fov_deg=optics[1], width=width, height=height, frames=1)
    lens, frame = Lens(projection=optics[0], fov_deg=optics[1]), np.nan_to_num(shade(camera.lens.rays))
    found, mask = reproject(frame, lens, PAPERS), seen(lens, PAPERS, (height, width)).astype(np.uint8)
    inner, outer = cv2.erode(mask, np.ones((7, 7))) > 0, cv2.dilate(mask, np.ones((3, 3))) == 0
    np.testing.assert_allclose(found[inner], shade(Camera().lens.rays)[inner], atol=1)
    np.testing.assert_allclose(found[outer], 123, atol=1e-3)


@pytest.mark.parametrize(("projection", "fov_deg"), [("fisheye", 200), ("equirectangular", 360)])
def test_a_model_may_have_another_projection(projection, fov_deg):
    panorama = shade(Camera(projection="equirectangular", width=800, height=400).lens.rays)
    camera = Camera(projection=projection, fov_deg=fov_deg, width=128, height=112)
    found = reproject(panorama, Lens(projection="equirectangular"), View.of(camera))
    np.testing.assert_allclose(found, np.nan_to_num(shade(camera.lens.rays)), atol=1.5)


def test_undistorting_agrees_with_opencv():
    frame = cv2.GaussianBlur(np.random.default_rng(0).uniform(0, 255, (*SIZE, 3)).astype(np.float32), None, 4)
    view, terms = View(120, 160, 1).with_focal(150), np.array(TERMS[:5])
    target = np.array([[150, 0, 79.5], [0, 150, 59.5], [0, 0, 1]])
    expected = cv2.remap(frame, *cv2.initUndistortRectifyMap(MATRIX, terms, None, target, (160, 120), cv2.CV_32F), 1)
    assert (
        np.abs(reproject(frame, Lens(intrinsics=MATRIX, distortion=terms), view) - expected).max() < 0.3 * frame.std()
    )


@pytest.mark.parametrize("lens", [Lens(fov_deg=70), Lens(fov_deg=120), Lens(fov_deg=180, projection="fisheye")])
@pytest.mark.parametrize("period", [2, 2.7, 3.3])
def test_stripes_too_fine_for_the_model_become_grey(lens, period):
    stripes = np.tile(123 + 120 * np.cos(np.arange(1920) * 2 * np.pi / period), (1080, 1)).round().astype(np.uint8)
    assert reproject(stripes, lens, PAPERS)[45:67, 40:72].std() < 0.06 * stripes.std()


def test_without_a_fill_the_edges_are_drawn_outward():
    frame = np.tile(np.linspace(40, 200, 320), (240, 1))
    found = reproject(frame, Lens(fov_deg=70), View(112, 112, 120, None))[..., 0]
    np.testing.assert_allclose(found, np.tile(found[56], (112, 1)), atol=0.01)
    assert np.ptp(found[56, :33]) == 0 and 40 < found[56, 0] < 46 and 194 < found[56, -1] < 200


def test_wide_pixels_and_resized_frames_keep_their_directions():
    frame = shade(Camera(width=320, height=240, fov_deg=80).lens.rays).astype(np.float32)
    focal, view = 160 / np.tan(np.radians(40)), View(30, 40, 67)
    expected = reproject(frame, Lens(fov_deg=80), view)
    squeezed = cv2.resize(frame, (160, 240), interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(reproject(squeezed, Lens(fov_deg=80), view, aspect=2), expected, atol=0.3)
    doubled = Lens(intrinsics=(2 * focal, 2 * focal, 319.5, 239.5), calibrated_size=(640, 480))
    np.testing.assert_allclose(reproject(frame, doubled, view), expected, atol=1e-3)


def test_the_widest_view_is_filled_and_no_wider_one_is():
    lens = Lens(intrinsics=MATRIX, distortion=TERMS[:5])
    view = widest_view(lens, SIZE, 1, (84, 112), 120)
    assert seen(lens, view, SIZE).all() and not seen(lens, view.with_focal(0.99 * view.focal), SIZE).all()
    assert widest_view(Lens(fov_deg=63), SIZE, 1, (84, 112), 120).fov_deg == pytest.approx(63)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "either a field of view or intrinsics"),
        ({"fov_deg": 70, "intrinsics": MATRIX}, "either a field of view or intrinsics"),
        ({"fov_deg": 1.2}, "fov_deg"),
        ({"fov_deg": float("nan")}, "fov_deg"),
        ({"fov_deg": 180}, "projection fisheye"),
        ({"fov_deg": 70, "distortion": TERMS[:4]}, "go with intrinsics"),
        ({"intrinsics": MATRIX.T}, "has the rows"),
        ({"intrinsics": (1, 2, 3)}, "four numbers"),
        ({"intrinsics": MATRIX, "distortion": TERMS[:5], "projection": "fisheye"}, "4 distortion terms, not 5"),
        ({"intrinsics": (500, 500, 319.5, 239.5)}, "far from the middle of these 320x240"),
        ({"intrinsics": MATRIX, "calibrated_size": (240, 320)}, "cropped or turned"),
        ({"intrinsics": (25000, 25000, 160, 120)}, "too little"),
    ],
)
def test_a_wrong_lens_is_refused(keys, words):
    with pytest.raises(InputError, match=words):
        reproject(np.zeros(SIZE), Lens(**keys), PAPERS)
