import tracemalloc

import av
import numpy as np
import pytest
from PIL import Image

import simgen
from trajectories.errors import InputError
from trajectories.recordings import read_recording
from trajectories.recordings.writing import write_recording
from trajectories.rotations import gaze_rotations
from trajectories.trajectory import Trajectory

CAMERA = {"width": 32, "height": 24, "fps": 10}
TINY = {f"camera.{key}": value for key, value in CAMERA.items()}


def arc(times, radius=2.0):
    positions = np.column_stack([radius * np.sin(times / 2), -radius * np.cos(times / 2), np.full(len(times), -1.5)])
    return Trajectory.of(times, gaze_rotations(times / 2, 0), positions)


@pytest.fixture
def walk(tmp_path):
    write_recording(tmp_path / "walk.csv", arc(np.arange(41) / 20))
    return tmp_path / "walk.csv"


def render(path, out, overrides=(), world="blocks", **options):
    return simgen.render_video(path, out, world=world, overrides=TINY | dict(overrides), progress=False, **options)


def test_a_film_shows_the_recording_from_the_poses_beside_it(walk, tmp_path):
    render(walk, tmp_path / "frames", {"conditions.fog": 0.4}, seed=3)
    (filmed,) = read_recording(tmp_path / "frames.poses.csv")
    truth, scene = arc(np.arange(21) / 10), simgen.Scene("blocks", 3)
    np.testing.assert_allclose(filmed.times, truth.times)
    np.testing.assert_allclose(*(np.linalg.inv(one.poses[0]) @ one.poses for one in (filmed, truth)), atol=1e-9)
    assert scene.is_clear(filmed.poses, CAMERA)
    frames = np.array([Image.open(file) for file in sorted((tmp_path / "frames").iterdir())], int)
    assert np.abs(frames - scene.render(filmed.poses, CAMERA, {"fog": 0.4}).rgb).mean() < 0.01

    table = np.genfromtxt(tmp_path / "frames.poses.csv", delimiter=",", names=True)
    for name, value in {"speed": 1, "omega_y": 0.5, "omega_x": 0, "heading_yaw": 0, "heading_pitch": 0}.items():
        np.testing.assert_allclose(table[name], value, atol=2e-3)


def test_a_part_at_its_own_coordinates(walk, tmp_path):
    filmed = render(walk, tmp_path / "a.mkv", start=0.5, duration=1, keep_coordinates=True)
    np.testing.assert_allclose(filmed.poses, arc(0.5 + np.arange(10) / 10).poses, atol=1e-9)


def test_a_recording_that_climbs_rests_on_its_lowest_point(tmp_path):
    stairs = arc(np.arange(21) / 10)
    stairs.positions[:, 2] = -4 * stairs.times
    write_recording(tmp_path / "stairs.csv", stairs)
    north, east, down = render(tmp_path / "stairs.csv", tmp_path / "a.mp4", {"motion.height": 1.5}).positions.T
    assert min(-down - simgen.Scene("blocks").ground(north, east)) == pytest.approx(1.5)


def test_a_gap_is_not_filmed_across(tmp_path, caplog):
    write_recording(tmp_path / "gap.csv", arc(np.r_[0:5, 10:20] / 10))
    filmed = render(tmp_path / "gap.csv", tmp_path / "a.mp4", keep_coordinates=True)
    np.testing.assert_allclose(filmed.poses, arc(np.r_[10:20] / 10).poses, atol=1e-9)
    assert "Filming 1.000 to 1.900 s" in caplog.text
    for part, cause in ({"start": 0.7}, "no pose at 0.7 s"), ({"start": 0, "duration": 1.5}, "more than there is"):
        with pytest.raises(InputError, match=cause):
            render(tmp_path / "gap.csv", tmp_path / "b.mp4", **part)


def test_a_python_path_and_a_corpus_configuration(tmp_path):
    (tmp_path / "rise.py").write_text(
        "import numpy as np\n"
        "def path(rng, times, scene, speed=1.0):\n"
        "    poses = np.tile(np.eye(4), (len(times), 1, 1))\n"
        "    poses[:, 2, 3] = -30 - speed * times\n"
        "    return poses\n"
    )
    config = {"clips": 5, "codec": "jpg", "outputs": ["flow"], "camera": {"frames": 10_000, "width": 4000}}
    filmed = render(tmp_path / "rise.py", tmp_path / "a.mp4", {"motion.parameters.speed": 2}, config=config, duration=1)
    np.testing.assert_allclose(np.diff(filmed.positions[:, 2]), np.full(9, -0.2))


def test_a_loaded_configuration_gives_the_same_film_and_the_trajectory_is_never_replaced(walk, tmp_path):
    config = simgen.load_config(world="blocks", seed=2, overrides={"conditions.hour": 9})
    render(walk, tmp_path / "a.avi", world=None, config=config, duration=0.3)
    render(walk, tmp_path / "b.avi", {"conditions.hour": 9}, seed=2, duration=0.3)
    assert (tmp_path / "a.avi").read_bytes() == (tmp_path / "b.avi").read_bytes()
    with pytest.raises(InputError, match="its own trajectory"):
        render(tmp_path / "a.avi.poses.csv", tmp_path / "a.avi", overwrite=True)


def test_memory_does_not_grow_with_the_frames(walk, tmp_path):
    def peak(fps):
        tracemalloc.start()
        size = {"camera.width": 160, "camera.height": 120, "camera.fps": fps}
        render(walk, tmp_path / f"{fps}.mp4", size, "dots", keep_coordinates=True)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    peak(2)
    assert peak(100) - peak(10) < 180 * 160 * 120 * 3 / 10


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"path": "straight"}, "--duration"),
        ({"path": "straight", "duration": 1e9}, "from 2 to 1,000,000 frames"),
        ({"path": "straight", "duration": 1, "keep_coordinates": True}, "are for recordings"),
        ({"path": "."}, "is a folder"),
        ({"duration": float("nan")}, "from 2 to"),
        ({"start": -1}, "no pose at -1 s"),
        ({"overrides": {"camera.frames": 5}}, "--duration"),
        ({"overrides": {"outputs": "depth"}}, "does not use outputs"),
        ({"overrides": {"motion.speed": 1}}, "does not use speed"),
        ({"overrides": {"motion.height": 1}, "keep_coordinates": True}, "Leave motion.height out"),
        ({"overrides": {"motion.height": 0.1, "collision.attempts": 5}}, "No free location .* from 0.10 m up"),
        ({"world": None, "config": {"environments": [{"simulator": "airsim", "map": "Blocks"}]}}, "AirSim"),
    ],
)
def test_bad_input_writes_nothing(walk, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        render(**{"path": walk, "out": tmp_path / "a.mp4"} | options)
    assert list(tmp_path.iterdir()) == [walk]


def test_the_command(walk, tmp_path, cli):
    arguments = "render", walk, tmp_path / "a.mp4", "--world", "dots", "--set", "camera.fps=29.97"
    assert "60 frames" in cli(*arguments).stdout
    with av.open(tmp_path / "a.mp4") as file:
        assert (file.streams.video[0].frames, float(file.streams.video[0].average_rate)) == (60, 29.97)
    (tmp_path / "a.mp4").unlink()
    again = cli(*arguments)
    assert again.returncode == 2 and "a.mp4.poses.csv exists" in again.stderr
