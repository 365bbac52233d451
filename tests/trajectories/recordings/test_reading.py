import os
import subprocess

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from trajectories.errors import InputError
from trajectories.recordings import read_recording
from trajectories.recordings.axes import aria_mounting
from trajectories.rotations import gaze_angles, gaze_rotations
from trajectories.trajectory import Trajectory

TIMES = np.arange(20) / 10
TRUTH = Trajectory.of(
    TIMES,
    gaze_rotations(0.4 + 0.3 * TIMES, -0.2 + 0.1 * TIMES, 0.1 * np.sin(TIMES)),
    np.column_stack([1 + TIMES, 0.3 * TIMES**2, -1.5 - 0.1 * TIMES]),
)
# Columns: a file's x, y and z in our world, or in our camera
Z_UP, Y_DOWN = np.diag([1.0, -1, -1]), np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
FORWARD_RIGHT_DOWN = np.array([[0.0, 1, 0], [0, 0, 1], [1, 0, 0]])
UP_RIGHT_FORWARD = np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]])
SAME = np.eye(3)
TUM = "# timestamp tx ty tz qx qy qz qw"
OPEN = {"axes": "right-down-forward", "up": "z", "time_unit": "s", "length_unit": "m"}


def rows(world=Z_UP, sensor=SAME, scalar_first=False, per_second=1, per_metre=1):
    quaternions = Rotation.from_matrix(world.T @ TRUTH.rotations @ sensor).as_quat(scalar_first=scalar_first)
    return np.column_stack([TIMES * per_second, TRUTH.positions @ world * per_metre, quaternions])


def matrices(world):
    return Trajectory.of(TIMES, world.T @ TRUTH.rotations, TRUTH.positions @ world).poses.reshape(-1, 16)


def text(header, numbers, delimiter=" ", line="{}"):
    body = [line.format(delimiter.join(map(repr, row))) for row in np.asarray(numbers).tolist()]
    return "\n".join([header, *body] if header else body) + "\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("recording") / "walk.txt"

    def read(content, **keys):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_recording(path, keys)

    return read


def assert_is_truth(stretches):
    (found,) = stretches
    np.testing.assert_allclose(found.times, TIMES, atol=1e-9)
    np.testing.assert_allclose(found.poses, TRUTH.poses, atol=1e-9)


AIRSIM = "VehicleName\tTimeStamp\tPOS_X\tPOS_Y\tPOS_Z\tQ_W\tQ_X\tQ_Y\tQ_Z\tImageFile"
AIRSIM_ROWS = rows(SAME, FORWARD_RIGHT_DOWN, True, 1e3)
EUROC = "#timestamp, p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z []"
EULER = np.column_stack([TIMES, TRUTH.positions, np.degrees(gaze_angles(TRUTH.rotations)).T])
FILES = {
    "tum": (text(TUM, rows()), {}),
    "bare tum": (text("", rows()), {"format": "tum"}),
    "tum in ns and mm": (text(TUM, rows(per_second=1e9, per_metre=1e3)), {"time_unit": "ns", "length_unit": "mm"}),
    "tum by frame": (text(TUM, rows(per_second=10)), {"time_unit": "frame", "rate": 10}),
    "openvins": (text(f"{TUM} Ptx Pty", rows(sensor=UP_RIGHT_FORWARD), line="{} 0 0 "), {"axes": "up-right-forward"}),
    "kitti": (text("", matrices(Y_DOWN)[:, :12]), {"format": "kitti", "rate": 10}),
    "euroc": (text(EUROC, rows(Z_UP, UP_RIGHT_FORWARD, True, 1e9), ","), {"axes": "Up, right, forward"}),
    "tartanair": (text("", rows(SAME, FORWARD_RIGHT_DOWN)[:, 1:]), {"format": "tartanair", "rate": 10}),
    "airsim": (text(AIRSIM, AIRSIM_ROWS, "\t", "Drone 1\t{}\ta.png;b.png"), {}),
    "old airsim": (text(AIRSIM.partition("\t")[2], AIRSIM_ROWS, "\t", "{}\t"), {}),
    "matrix": (text("", matrices(Z_UP)), OPEN | {"format": "matrix", "rate": 10, "time_unit": None}),
    "csv": (text("t,x,y,z,qw,qx,qy,qz", rows(scalar_first=True), ","), OPEN),
    "csv with units": (
        text("Time (ms);pos_x [cm];pos_y [cm];pos_z [cm];q.x;q.y;q.z;q.w", rows(per_second=1e3, per_metre=100), ";"),
        {"axes": "right-down-forward", "up": "+Z"},
    ),
    "named by key": (text("", rows(scalar_first=True), line="7 {}"), OPEN | {"columns": "_ time x y z qw qx qy qz"}),
    "euler": (
        text("time_s,north_m,east_m,down_m,yaw_deg,pitch_deg,roll_deg", EULER, ","),
        {"axes": "forward-right-down", "up": "-z", "euler": "zyx"},
    ),
    "simgen": (text("time,north,east,down,camera_qx,camera_qy,camera_qz,camera_qw", rows(SAME), ","), {}),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_path(read, name):
    content, keys = FILES[name]
    assert_is_truth(read(content, **keys))


@pytest.mark.parametrize(
    "save",
    [
        lambda t: "\ufeff" + t.replace("\n", "\r\n"),
        lambda t: t.replace("\n", "\r"),
        lambda t: "Walk 3, by the river\n\n" + t.upper() + ",,,,,,,\n\n# end",
        lambda t: t.replace(",", ";").replace(".", ","),
        lambda t: t.replace(",", " , ").replace("\n", ",\n"),
        lambda t: t.replace(",", "   ").replace("-", "\N{MINUS SIGN}"),
        lambda t: "\n".join('"' + line.replace(",", '","') + '"' for line in t.splitlines()),
        lambda t: "# été\n".encode("latin-1") + t.encode(),
    ],
)
def test_a_file_as_people_save_it(read, save):
    assert_is_truth(read(save(FILES["csv"][0]), **OPEN))


WORDS = [("right", "left"), ("down", "up"), ("forward", "back")]


@given(st.permutations(range(3)), st.tuples(*[st.integers(0, 1)] * 3), st.integers(0, 2), st.sampled_from([1, -1]))
def test_any_axes_of_either_hand_keep_the_motion_and_the_tilt(read, order, flips, vertical, sign):
    sensor = SAME[:, order] * (-1) ** np.array(flips)
    world = np.roll(SAME, vertical - 2, axis=1) * -sign
    world[0] *= np.linalg.det(world) * np.linalg.det(sensor)
    keys = {
        "axes": "-".join(WORDS[axis][flip] for axis, flip in zip(order, flips, strict=True)),
        "up": "-" * (sign < 0) + "xyz"[vertical],
        "left_handed": bool(np.linalg.det(sensor) < 0),
    }
    (found,) = read(text(TUM, rows(world, sensor)), **keys)
    relative = [np.linalg.inv(one.poses[0]) @ one.poses for one in (found, TRUTH)]
    np.testing.assert_allclose(*relative, atol=1e-9)
    np.testing.assert_allclose(found.poses[:, 2], TRUTH.poses[:, 2], atol=1e-9)


def test_a_mounting_turns_and_moves_the_camera(read):
    mounting = np.eye(4)
    mounting[:3, :3], mounting[:3, 3] = Rotation.from_rotvec([0.3, -1, 2]).as_matrix(), [0.1, -0.2, 0.3]
    imu = Trajectory(TIMES, TRUTH.poses @ np.linalg.inv(mounting))
    numbers = np.column_stack([TIMES, imu.positions @ Z_UP, Rotation.from_matrix(Z_UP @ imu.rotations).as_quat()])
    assert_is_truth(read(text("", numbers), format="openvins", mounting=mounting.tolist()))


@given(st.sets(st.integers(3, 16), max_size=8))
def test_no_stretch_crosses_a_gap_and_no_row_is_invented(read, lost):
    kept = [row for row in range(20) if row not in lost]
    runs = np.split(kept, np.flatnonzero(np.diff(kept) > 2) + 1)  # one missing row is bridged
    found = read(text(TUM, rows()[kept]))
    assert [one.times.tolist() for one in found] == [TIMES[run].tolist() for run in runs if len(run) > 1]


def test_max_gap_and_a_jump_across_a_gap(read):
    numbers = np.delete(rows(), [5, 10, 11, 12], axis=0)
    assert [len(read(text(TUM, numbers), max_gap=gap)) for gap in (0.1, 0.2, 0.4)] == [3, 2, 1]
    numbers[9:, 1] += 1000
    assert len(read(text(TUM, numbers))) == 2


def test_vehicles_are_kept_apart_and_a_repeated_row_counts_once(read):
    lines = [text("", [row, row], "\t", f"{name}\t{{}}\t") for row in AIRSIM_ROWS for name in "ab"]
    first, second = read(AIRSIM + "\n" + "".join(lines))
    assert_is_truth([first])
    assert_is_truth([second])


def changed(row, columns, value):
    numbers = rows()
    numbers[row, columns] = value
    return text(TUM, numbers)


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        (changed(3, 2, np.nan), {}, "line 5: y is NaN"),
        (changed(0, 0, np.inf), {}, "line 2: time is infinite"),
        (changed(3, 0, 0.05), {}, "line 5: time goes backwards, from 0.2 to 0.05"),
        (changed(3, 0, 0.2), {}, "line 5: it has the time of line 4"),
        (changed(3, slice(4, 8), 1), {}, "line 5: the quaternion has length 2"),
        (changed(3, slice(4, 8), 0), {}, "line 5: the quaternion has length 0"),
        (changed(3, 1, 50), {}, "line 5: .* tracking jumped"),
        (text(TUM, rows(per_metre=1000)), {}, "line 3: .* millimetres"),
        (text(TUM, rows(per_second=1e9)), {}, "line 3: .* do not look like seconds"),
        (text(TUM, rows(per_second=10)), {}, "line 3: .* do not look like seconds"),
        (text(TUM, rows()[:1]), {}, "line 2: this is the only row"),
        (TUM, {}, "no rows"),
        ("", {}, "no rows"),
        (text(TUM, rows()) + "2.0 1 2", {}, "line 22: it has 3 columns"),
        (text(TUM, rows()).replace("\n0.3 ", "\nlost "), {}, "line 5: time is 'lost'"),
        (text(TUM, rows()).replace("\n0.3 ", "\n1,300 "), {}, "line 5: a number has a comma"),
        (text(TUM, rows()).encode("utf-16"), {}, "Save it as UTF-8"),
        (FILES["csv"][0].replace("\n0.3,", "\n#N/A,"), OPEN, "line 5: time is '#N/A'"),
        (FILES["airsim"][0].replace("Drone", "DRONE", 1), {}, "line 2: no other row has this one's vehicle"),
        # Files that look alike
        (text("", rows()), {}, 'line 1: no header .* "tum" .* "openvins"'),
        (FILES["tartanair"][0], {"rate": 10}, '"tartanair" if'),
        (FILES["tartanair"][0], {"format": "tum"}, "7 columns, but the tum format has 8"),
        (text("", rows()), {"format": "tartanair", "rate": 10}, "8 columns, but the tartanair format has 7"),
        (FILES["kitti"][0], {"rate": 10}, '"kitti" if'),
        (text(TUM, rows(sensor=UP_RIGHT_FORWARD)), {}, "would lie on its side"),
        (text(TUM, rows(sensor=Z_UP)), {}, "would be upside down"),
        (text(TUM, rows(Y_DOWN)), {}, "(?s)usual axes.*recording.up"),
        (text(TUM, rows(SAME, FORWARD_RIGHT_DOWN)), {}, "would look almost straight up"),
        (text("", TRUTH.poses.swapaxes(1, 2).reshape(-1, 16)), FILES["matrix"][1], "line 1: .* row by row"),
        (text("", 2 * matrices(Y_DOWN)[:, :12]), FILES["kitti"][1], "line 1: the matrix is scaled"),
        (FILES["euroc"][0], {"format": "tum"}, "header of the euroc format"),
        # What a file leaves open
        (FILES["euroc"][0], {}, "recording.axes"),
        (FILES["openvins"][0], {}, "recording.axes"),
        (FILES["tartanair"][0], {"format": "tartanair"}, "recording.rate"),
        (FILES["csv"][0], {}, r"(?s)\.axes.*\.up.*\.time_unit.*\.length_unit"),
        (FILES["euler"][0], {"axes": "forward-right-down", "up": "-z"}, "recording.euler"),
        (text("t,x,y,z", rows()[:, :4], ","), OPEN, "no column for qx, qy, qz, qw"),
        (text("t,x,y,z,qx,qy,qz,qw,tx", rows(), ",", "{},0"), OPEN, "more than one column for x"),
        (text("t,x,y,z,qx,qy,qz,qw", rows(), ",", "1,{}"), OPEN, "9 columns, but the header has 8"),
        (text("t,x[ft],y[ft],z[ft],qx,qy,qz,qw", rows(), ","), OPEN, "gives x, y, z in ft"),
        # Keys that would be ignored, or that contradict
        (FILES["tum"][0], {"rate": 30}, "rate would be ignored"),
        (FILES["tum"][0], {"euler": "zyx"}, "euler would be ignored"),
        (FILES["kitti"][0], FILES["kitti"][1] | {"time_unit": "s"}, "time_unit would be ignored"),
        (FILES["kitti"][0], FILES["kitti"][1] | {"max_gap": 1}, "max_gap would be ignored"),
        (FILES["airsim"][0], {"up": "z"}, "fixes up"),
        (FILES["csv with units"][0], OPEN, "in ms, but motion.recording.time_unit is s"),
        (FILES["tum"][0], {"axes": "right-up-forward"}, "left-handed"),
        (FILES["tum"][0], {"axes": "forward-right-up", "left_handed": True, "euler": "zyx"}, "Unreal's and CARLA's"),
        (FILES["tum"][0], {"left_handed": True}, "needs left-handed axes"),
        (FILES["tum"][0], {"axes": "right-left-up"}, "at right angles"),
        (FILES["tum"][0], {"mounting": (2 * np.eye(4)).tolist()}, "should be a rotation"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_one_message_names_the_cause(read, content, keys, message):
    with pytest.raises(InputError, match=message):
        read(content, **keys)


def test_aria_mounting_is_the_makers():
    device = np.diag([-1, -1, 1]) @ np.linalg.inv(aria_mounting())[:3]  # in their left-up-forward frame
    published = [[0.793353, 0, -0.608761], [0.607927, -0.052336, 0.792266]]  # its y and z axes
    np.testing.assert_allclose(device[:, 1:3].T, published, atol=1e-5)
    np.testing.assert_allclose(device[:, 3], [0.0702, 0.0024, 0.0089], atol=5e-4)


REAL = {
    "tum_fr1_xyz.txt": ({}, 3000),
    "kitti_00.txt": ({"rate": 10}, 600),
    "euroc_v102.csv": ({"axes": "up-right-forward"}, 4000),
    "openvins_walk.txt": ({"axes": "left-up-forward"}, 1800),
    "aria_closed_loop_trajectory.csv": ({}, 1152),
}


@pytest.mark.parametrize("name", REAL)
def test_real_recordings_are_whole_and_level(test_data, name):
    keys, count = REAL[name]
    stretches = read_recording(test_data / "paths" / name, keys)
    assert sum(map(len, stretches)) == count
    _, pitch, roll = np.degrees(gaze_angles(np.concatenate([one.rotations for one in stretches])))
    assert abs(np.median(roll)) < 5 and -50 < np.median(pitch) < 5


@pytest.mark.parametrize("name", ["kitti_00.txt", "openvins_walk.txt"])
def test_cars_and_walkers_go_where_they_face(test_data, name):
    (path,) = read_recording(test_data / "paths" / name, REAL[name][0])
    step = np.einsum("tij,ti->j", path.rotations[1:], np.diff(path.positions, axis=0))
    assert step[2] > 0.9 * np.linalg.norm(step)


def matched_rays(files, focal, centre):
    first, second = (cv2.imread(str(file), cv2.IMREAD_GRAYSCALE) for file in files)
    before = cv2.goodFeaturesToTrack(first, 100, 0.01, 7)
    after, found, _ = cv2.calcOpticalFlowPyrLK(first, second, before, None)
    return [np.insert((points[found == 1] - centre) / focal, 2, 1, axis=1) for points in (before, after)]


def test_tum_rotations_explain_its_pixels(test_data):
    folder = test_data / "footage" / "tum_fr1_rpy"
    files = sorted((folder / "rgb").iterdir())
    path = max(read_recording(folder / "groundtruth.txt"), key=len)
    files = [file for file in files if path.times[0] < float(file.stem) < path.times[-1]]
    left = []
    for pair in zip(files[::20], files[2::20], strict=False):
        before, after = matched_rays(pair, 258.6, (159.05, 127.4))
        first, second = path.at([float(file.stem) for file in pair]).rotations
        turned = before @ first.T @ second
        left.append(np.median(np.abs(turned / turned[:, 2:] - after).sum(1)) / np.median(np.abs(before - after).sum(1)))
    assert np.median(left) < 0.25


@pytest.mark.parametrize(
    ("poses", "images", "focal", "centre", "keys"),
    [
        ("tartanair/pose_left.txt", "tartanair/image_left", 160, (159.75, 119.75), {"format": "tartanair", "rate": 10}),
        (
            "hololens/poses.txt",
            "hololens/images",
            247.8,
            (134.5, 84.35),
            {"format": "matrix", "rate": 5, "axes": "right-down-forward", "up": "y", "length_unit": "m"},
        ),
    ],
)
def test_pixels_move_along_the_epipolar_lines_of_the_poses(test_data, poses, images, focal, centre, keys):
    (path,) = read_recording(test_data / "footage" / poses, keys)
    files, pixels = sorted((test_data / "footage" / images).iterdir()), []
    for k in range(5, 185, 10):
        before, after = matched_rays(files[k : k + 2], focal, centre)
        step = np.linalg.inv(path.poses[k + 1]) @ path.poses[k]
        lines = np.cross(step[:3, 3], before @ step[:3, :3].T)
        pixels.append(focal * np.median(np.abs((lines * after).sum(1)) / np.linalg.norm(lines[:, :2], axis=1)))
    assert np.median(pixels) < 0.5


@pytest.mark.skipif("SIMGEN_EVO_PYTHON" not in os.environ, reason="set SIMGEN_EVO_PYTHON to a Python that has evo")
@pytest.mark.parametrize(
    ("name", "reader", "sensor"),
    [
        ("tum_fr1_xyz.txt", "read_tum_trajectory_file", SAME),
        ("kitti_00.txt", "read_kitti_poses_file", SAME),
        ("euroc_v102.csv", "read_euroc_csv_trajectory", UP_RIGHT_FORWARD),
    ],
)
def test_relative_poses_are_those_that_evo_reads(test_data, tmp_path, name, reader, sensor):
    script = (
        f"import sys, numpy; from evo.tools.file_interface import {reader} as read; path = read(sys.argv[1]); "
        "numpy.savez('evo.npz', poses=path.poses_se3, times=getattr(path, 'timestamps', numpy.arange(600) / 10))"
    )
    command = [os.environ["SIMGEN_EVO_PYTHON"], "-c", script, test_data / "paths" / name]
    subprocess.run(command, check=True, cwd=tmp_path, env=os.environ | {"HOME": str(tmp_path)})
    evo, stretches = np.load(tmp_path / "evo.npz"), read_recording(test_data / "paths" / name, REAL[name][0])
    theirs, ours = evo["poses"], np.concatenate([one.poses for one in stretches])
    theirs[:, :3, :3] = theirs[:, :3, :3] @ sensor.T
    np.testing.assert_allclose(np.linalg.inv(ours[0]) @ ours, np.linalg.inv(theirs[0]) @ theirs, atol=1e-4)
    np.testing.assert_allclose(np.concatenate([one.times for one in stretches]), evo["times"], rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("moved", "metres", "lengths"),
    [
        pytest.param(slice(8, None), 1.5, [8, 12], id="finding its place again"),
        pytest.param(slice(8, 9), 1.5, [8, 11], id="one stray row"),
        pytest.param(slice(8, None), np.arange(1, 13) * 2.0, [20], id="a sudden start"),
    ],
)
def test_a_jump_of_the_tracker_ends_a_stretch(read, moved, metres, lengths):
    numbers = rows()
    numbers[moved, 1] += metres
    assert list(map(len, read(text(TUM, numbers)))) == lengths
