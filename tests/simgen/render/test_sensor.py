import math

import numpy as np
import pytest

import simgen
from shards.dataset import LENS, ClipDataset
from simgen.render.sensor import GAMMA, row_weights
from trajectories.camera import Camera
from trajectories.rotations import gaze_rotations
from trajectories.trajectory import Trajectory

CAMERA = {"width": 48, "height": 32, "fov_deg": 70}


@pytest.fixture(scope="module")
def scene():
    return simgen.Scene("blocks", parameters={"density": 3})


def poses(scene, times):
    """Turning fast, while gliding."""
    times = np.asarray(times, float)
    start = scene.draw_spot(np.random.default_rng(0)) - [0, 0, 1.5]
    return Trajectory.of(times, gaze_rotations(2.5 * times, 0 * times - 0.3), start + np.outer(times, [2, 0, 0])).poses


def gap(one, other):
    return np.abs(one.astype(float) - other).mean()


def test_blur_is_the_mean_light_over_the_exposure(scene):
    path = poses(scene, np.arange(-1, 2) / 30)
    blurred = scene.render(path, CAMERA | {"exposure_time": 0.03}).rgb
    moments = scene.render(poses(scene, (np.arange(40) - 19.5) / 40 * 0.03), CAMERA | {"fps": 40 / 0.03}).rgb
    mean = (moments.astype(float) ** GAMMA).mean(0) ** (1 / GAMMA)
    assert gap(blurred[1], mean) < gap(scene.render(path, CAMERA).rgb[1], mean) / 3
    np.testing.assert_array_equal(blurred, list(scene.frames(path, CAMERA | {"exposure_time": 0.03})))


def test_a_rolling_shutter_reads_each_row_at_its_own_time(scene):
    path, rows = poses(scene, np.arange(-1, 2) / 30), np.arange(32)
    rolled = scene.render(path, CAMERA | {"readout_time": 0.03}).rgb[1]
    moments = scene.render(poses(scene, (rows - 15.5) / 32 * 0.03), CAMERA | {"fps": 32 / 0.03}).rgb
    assert gap(rolled, moments[rows, rows]) < gap(scene.render(path, CAMERA).rgb[1], moments[rows, rows]) / 3


@pytest.mark.parametrize("seed", range(10))
def test_each_row_is_exposed_about_its_own_time(seed):
    rng = np.random.default_rng(seed)
    exposure, readout = rng.uniform(0, 1 / 30, 2) * (rng.random(2) < 0.7)
    offsets, weights = row_weights(Camera(height=8, exposure_time=exposure, readout_time=readout), 9)
    np.testing.assert_allclose(offsets @ weights / 9 / 30, readout * (np.arange(8) - 3.5) / 8, atol=1e-7)


def test_noise_and_drift_have_the_sizes_asked_for(scene):
    still, tiny = np.repeat(poses(scene, [0]), 200, 0), {"width": 16, "height": 12}
    clean = scene.render(still, tiny).rgb.astype(float)
    assert (scene.render(still, tiny | {"noise": 4}).rgb - clean).std() == pytest.approx(4, rel=0.03)
    drifting = scene.render(still, tiny | {"exposure_drift": 0.3}).rgb
    stops = GAMMA * np.log2(drifting[:, 8:].mean((1, 2, 3)) / clean[:, 8:].mean((1, 2, 3)))
    assert np.diff(stops).std() == pytest.approx(0.3 / math.sqrt(30), rel=0.15)


def test_effects_reach_eyes_and_movers_and_leave_the_outside_of_a_fisheye_black():
    eyes = [{"name": "left", "yaw_deg": -30}, {"name": "right", "yaw_deg": 30}]
    plain = {"width": 24, "height": 24, "frames": 3, "projection": "fisheye", "eyes": eyes}
    ideal, real = (
        next(simgen.clips({"camera": camera}, clips=1, world="blocks", overrides={"movers.count": 3}))
        for camera in (plain, plain | {"exposure_time": 0.002, "noise": 1})
    )
    assert real.info.pop("camera") == {"exposure_time": 0.002, "noise": 1}
    assert real.info == ideal.info
    assert 0 < gap(real.side_by_side(), ideal.side_by_side()) < 1.5
    assert not real.eye("left").rgb[:, 0, 0].any()


def test_each_clip_is_drawn_through_the_lens_that_it_records(tmp_path):
    camera = {"width": 24, "height": 16, "frames": 2, "min_fov_deg": 50, "fov_deg": 120}
    config = {"clips": 4, "splits": {"val": 0, "test": 0}, "camera": camera, "outputs": ["flow"]}
    config["environments"] = [{"world": "blocks", "collision": {"near": 0}}]
    assert simgen.generate(tmp_path / "corpus", config, workers=1).format == 2
    dataset = ClipDataset(tmp_path / "corpus", outputs=["flow", "intrinsics"])
    assert len(set(dataset.column(LENS))) == 4
    for index, key in enumerate(dataset.keys):
        fov_deg = dataset.column(LENS)[index]
        fixed = camera | {"min_fov_deg": None, "fov_deg": fov_deg}
        clip = next(one for one in simgen.clips(config | {"camera": fixed}) if one.key == key.decode())
        assert 50 <= dataset[index][LENS] <= 120
        assert dataset[index]["intrinsics"][0, 0] == pytest.approx(12 / math.tan(math.radians(fov_deg) / 2))
        np.testing.assert_array_equal(dataset[index]["rgb"], clip.rgb)
        np.testing.assert_array_equal(dataset[index]["flow"], clip.flow)
    simgen.inspect(tmp_path / "corpus", tmp_path / "report.html")


def test_a_scene_draws_no_lens_of_which_it_could_not_tell(scene):
    with pytest.raises(simgen.InputError, match="give only fov_deg"):
        scene.render(poses(scene, [0]), {"min_fov_deg": 60})


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"camera": {"exposure_time": 10}}, "in seconds"),
        ({"camera": {"readout_time": 0.02}, "outputs": ["depth"]}, "rolling shutter"),
        ({"camera": {"exposure_time": 0.01, "frames": 1}}, "2 frames"),
        ({"camera": {"min_fov_deg": 130}}, "less than fov_deg"),
        ({"camera": {"min_fov_deg": 60}, "device": "cuda"}, "cpu"),
        (
            {
                "camera": {"noise": 2},
                "environments": [{"simulator": "airsim", "map": "Blocks", "instance": {"attach": ["127.0.0.1:41451"]}}],
            },
            "embedded",
        ),
    ],
)
def test_what_cannot_be_filmed_is_refused(config, cause):
    with pytest.raises(simgen.InputError, match=cause):
        simgen.load_config(config)
