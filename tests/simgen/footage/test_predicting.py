import tracemalloc

import cv2
import numpy as np
import pandas
import pytest
import torch

import dorsalnet
import simgen
from dorsalnet import Lens
from dorsalnet.analyses import Recordings, align, save_features, self_motion
from dorsalnet.analyses.retiming import between
from dorsalnet.analyses.self_motion import estimate_video
from dorsalnet.analyses.video import Frame, open_video
from dorsalnet.camera.contrast import UNSEEN
from simgen.footage.overlay import GREEN, RED, YELLOW, draw_motion
from simgen.video import write_video
from train.evaluation import evaluate
from trajectories.errors import InputError
from trajectories.labels import OMEGA, measure_labels

WIDE = Lens(fov_deg=120)


@pytest.fixture(scope="module")
def model():
    return dorsalnet.load("dorsalnet-spatial")


def yaw_rate(times):
    return 0.625 * np.cos(2.5 * times)


def noise(frames, size=32):
    return np.random.default_rng(0).integers(0, 256, (frames, size, size, 3), np.uint8)


@pytest.mark.parametrize("name", ["dorsalnet", "dorsalnet-spatial"])
@pytest.mark.parametrize("lesioned", [False, True])
def test_each_row_is_the_models_estimate_for_the_window_around_it(name, lesioned, stroll, monkeypatch):
    monkeypatch.setattr(self_motion, "CHUNK_PIXELS", 1)
    model, film = dorsalnet.load(name), stroll.film(np.arange(31) / 30)
    model = dorsalnet.lesion(model, "layer2", range(9)) if lesioned else model
    found = simgen.predict(model, film, lens=WIDE, fps=30)
    np.testing.assert_allclose(found["time"], np.arange(31) / 30)
    rows = [0, 5, 6, 22, 23, 26, 30]
    expected = model.estimate(np.stack([film[start : start + 10] for start in np.clip(np.subtract(rows, 5), 0, 21)]))
    for target, ends in expected.items():
        for end, values in zip(self_motion.ENDS, ends, strict=True):
            np.testing.assert_allclose(found[target + end][rows], values, atol=2e-3)


@pytest.mark.parametrize(
    "steps", [[1 / 8], [1 / 24], [1 / 40], [1 / 100], [1 / 30] * 12 + [1 / 15] * 5 + [1 / 60] * 15], ids=len
)
def test_rates_are_in_true_units_at_any_frame_rate(model, stroll, steps):
    times = np.append(0, np.cumsum(np.resize(steps, 200)))
    times = times[times < 1.4]
    found = estimate_video(model, map(Frame, times, stroll.film(times)), WIDE)
    np.testing.assert_array_equal(found["time"], times)
    inner = (times > 0.2) & (times < 1.2)
    truth = yaw_rate(times[inner])
    assert np.abs(found["yaw_rate"][inner] - truth).mean() < 0.05
    assert np.polyfit(truth, found["yaw_rate"][inner], 1)[0] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("projection", "fov_deg"), [("pinhole", 70), ("fisheye", 170), ("equirectangular", 360)])
def test_rotation_is_read_through_other_lenses(model, stroll, projection, fov_deg, caplog):
    times = np.arange(40) / 30
    film = stroll.film(times, 400 if fov_deg > 180 else 200, 200, fov_deg, projection=projection)
    found = simgen.predict(model, film, lens=Lens(fov_deg=fov_deg, projection=projection), fps=30)
    assert np.abs(found["yaw_rate"] - yaw_rate(times))[5:-5].mean() < 0.09
    assert ("the worse the estimates" in caplog.text) == (fov_deg == 70)


@pytest.mark.parametrize(
    "camera", [{"fov_deg": 70, "width": 96, "height": 72}, {"min_fov_deg": 90}, {"fps": 15}, {"fps": 60}], ids=str
)
def test_evaluate_brings_a_corpus_to_the_models_camera(model, camera, tmp_path):
    overrides = {"camera": camera, "splits": {"val": 0, "test": 1}}
    simgen.generate(tmp_path, clips=12, world="forest", overrides=overrides, workers=1)
    summary = evaluate(model, tmp_path).summary()
    scores = summary["targets"]["yaw_rate"]
    assert scores["mae"] < 0.25 * scores["guess"]["mae"]
    assert "to a 112x112 pinhole of 120 degrees at 30 frames a second" in summary["notes"][0]


def test_a_model_with_a_range_of_lenses_is_given_the_videos(stroll):
    model = dorsalnet.load("dorsalnet-camera")
    for lens, size, expected in (70, (720, 1280), 70), (30, (480, 640), 50), (150, (480, 640), 120):
        matched, view = self_motion.match(model, Lens(fov_deg=lens), size)
        assert matched.fov_deg == pytest.approx(expected) == view.fov_deg and view.fill == UNSEEN
    film = stroll.film(np.arange(9) / 30, 128, 96, 70)
    found = simgen.predict(model, film, lens=Lens(fov_deg=70), fps=30)
    assert found["omega_z"][4] == pytest.approx(model.for_lens(70).predict(film[None])["omega_z"].item(), abs=3e-3)


@pytest.mark.parametrize(
    ("projection", "fov_deg", "size", "fps"),
    [("pinhole", 50, (320, 180), 30), ("pinhole", 60, (180, 320), 60), ("fisheye", 170, (240, 240), 15)],
)
def test_the_camera_model_reads_any_camera(stroll, projection, fov_deg, size, fps):
    times = np.arange(fps) / fps
    film = stroll.film(times, *size, fov_deg, projection=projection)
    found = simgen.predict("dorsalnet-camera", film, lens=Lens(fov_deg=fov_deg, projection=projection), fps=fps)
    for row in range(fps // 5, fps - fps // 5, fps // 5):
        truth = measure_labels(stroll.path(times[row] + np.array([-2, 2]) / 30))
        assert [found[name][row] for name in OMEGA] == pytest.approx([truth[name] for name in OMEGA], abs=0.04)
        assert found["heading_yaw"][row] == pytest.approx(truth["heading_yaw"], abs=0.12)


@pytest.mark.parametrize(("name", "limit"), [("dorsalnet-camera", 0.03), ("dorsalnet-spatial", 0.12)])
@pytest.mark.parametrize("sides", [False, True])
def test_black_bars_are_not_taken_for_a_still_world(stroll, name, limit, sides, caplog):
    times = np.arange(20) / 30
    film = stroll.film(times, 240, 180, 110)
    bars = np.r_[:60, -60:0] if sides else np.r_[:35, -35:0]
    film[np.s_[:, :, bars] if sides else np.s_[:, bars]] = 16
    found = simgen.predict(name, film, lens=Lens(fov_deg=110), fps=30)
    assert np.abs(found.get("omega_y", found.get("yaw_rate")) - yaw_rate(times))[5:-5].mean() < limit
    assert ("black bars" in caplog.text) == sides


def test_features_and_align_see_a_narrow_video_at_its_true_size(model, stroll, tmp_path):
    times = np.arange(12) / 30
    wide, narrow = stroll.film(times), stroll.film(times, 160, 160, 80)

    def middle(film, **options):
        save_features(model, film, tmp_path / "f.npz", layers=["layer1"], pool="none", **options)
        return np.load(tmp_path / "f.npz")["layer1"][..., 20:36, 20:36]

    truth = middle(wide)
    assert np.corrcoef(truth.ravel(), middle(narrow, lens=Lens(fov_deg=80)).ravel())[0, 1] > 0.75
    assert np.corrcoef(truth.ravel(), middle(narrow).ravel())[0, 1] < 0.3
    shown = []
    recordings = Recordings.from_trials(narrow[:, None], np.arange(12.0)[:, None])
    with model.register_forward_pre_hook(lambda _, inputs: shown.append(inputs[0][0, 0])):
        align(model, recordings, layers=["layer5"], scale=0.5, lens=Lens(fov_deg=80))
    textured = (torch.stack([one for one in shown if len(one) == 56]) - 123).abs().amax((0, 1, 3)) > 1
    assert textured.sum() == 28  # 56 tan(40) / tan(60) is 27.1


def test_frames_between_two_show_things_on_their_way():
    texture = cv2.GaussianBlur(noise(1, 96)[0].astype(np.float32), None, 1.5)
    first, expected, last = (texture[16:80, left : left + 64] for left in (10, 12, 16))
    assert np.abs(next(between(first, last, [1 / 3])) - expected)[8:-8, 8:-8].mean() < 0.1 * texture.std()


def test_memory_does_not_grow_with_the_video(monkeypatch):
    monkeypatch.setattr(self_motion, "CHUNK_PIXELS", 2**15)
    model, frame = dorsalnet.Model(dorsalnet.Spec(width=32, height=32)), noise(1)[0]

    def peak(count):
        tracemalloc.start()
        estimate_video(model, (Frame(index / 30, frame.copy()) for index in range(count)), WIDE)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(600) - peak(200) < 400 * frame.nbytes / 4


def test_images_named_by_their_times_need_no_rate(model, tmp_path):
    times = 1305031229.1 + np.cumsum(np.resize([0.032, 0.036], 12))
    for time, frame in zip(times, noise(12), strict=True):
        cv2.imwrite(str(tmp_path / f"{time:.6f}.png"), frame)
    np.testing.assert_allclose(simgen.predict(model, tmp_path, lens=WIDE)["time"], times - times[0], atol=1e-5)


def test_the_marks_are_where_the_motion_is():
    def marks(colour, **row):
        row = {"heading_yaw": 0, "heading_pitch": 0} | row
        row |= {f"{name}{end}": value for name, value in row.items() for end in ("_low", "_high")}
        image = draw_motion(Frame(0, np.zeros((400, 400), np.uint8)), Lens(fov_deg=90), row)[:350]
        return np.argwhere((image == colour).all(2))[:, ::-1]

    yaw, pitch = np.arctan(0.5), np.arctan(0.25 / np.hypot(1, 0.5))
    np.testing.assert_allclose(marks(GREEN, heading_yaw=yaw, heading_pitch=pitch).mean(0), [299.5, 149.5], atol=1)
    np.testing.assert_allclose(marks(RED, heading_yaw=yaw - np.pi).mean(0), [299.5, 199.5], atol=1)
    assert marks(GREEN, heading_yaw=-1.5)[:, 0].max() < 100
    assert marks(YELLOW, omega_y=4 * yaw)[:, 0].max() == pytest.approx(299.5, abs=3)
    assert marks(YELLOW, omega_x=4 * yaw)[:, 1].min() == pytest.approx(99.5, abs=3)
    assert marks(YELLOW, omega_z=2)[:, 0].mean() > 220


def test_the_command_writes_a_table_and_a_copy(cli, model, tmp_path):
    video = write_video(tmp_path / "in.mkv", noise(14), 25)
    lens = "--intrinsics", "20, 20, 31.5, 31.5", "--calibrated-size", "64x64", "--distortion", "-0.01,0,0,0"
    ran = cli("predict", "dorsalnet-spatial", video, "out.csv", *lens, "--overlay", "drawn.mp4", cwd=tmp_path)
    assert ran.returncode == 0, ran.stderr
    expected = simgen.predict(model, video, lens=Lens(intrinsics=(10, 10, 15.5, 15.5), distortion=(-0.01, 0, 0, 0)))
    pandas.testing.assert_frame_equal(pandas.read_csv(tmp_path / "out.csv"), pandas.DataFrame(expected), atol=1e-4)
    with open_video(tmp_path / "drawn.mp4", None) as drawn:
        np.testing.assert_allclose([frame.seconds for frame in drawn.frames], np.arange(14) / 25, atol=1e-3)


def test_mistakes_are_refused_and_nothing_is_lost(model, tmp_path):
    video, notes = write_video(tmp_path / "in.mp4", noise(12), 30), tmp_path / "poses.csv"
    notes.write_text("time,x,y,z")
    (listing := tmp_path / "rgb.txt").write_text("1305031229.528748 rgb/1305031229.528748.jpg\n" * 700)
    for words, arguments, options in [
        ("--fov DEG", (model, video), {"lens": None}),
        ("states no frame rate", (model, noise(12)), {}),
        ("not a video", (model, listing), {}),
        ("too short", (model, noise(3), tmp_path / "out.csv"), {"fps": 30}),
        ("no self-motion head", ("gabor", video), {}),
        ("holds no predictions", (model, video, notes), {}),
        ("ends in .csv", (model, video, video), {}),
        ("the video itself", (model, video), {"overlay": video, "overwrite": True}),
    ]:
        with pytest.raises(InputError, match=words):
            simgen.predict(*arguments, **{"lens": WIDE} | options)
    assert sorted(tmp_path.iterdir()) == [video, notes, listing] and notes.read_text() == "time,x,y,z"
    for _ in range(2):  # earlier predictions are replaced
        simgen.predict(model, video, tmp_path / "out.csv", lens=WIDE)
