"""`simgen serve`, against the official client and the bytes that it was recorded sending."""

import json
import socket
import subprocess
import sys
from contextlib import closing

import cv2
import msgpack
import numpy as np
import psutil
import pytest

from simgen import Scene
from simgen.serve import open_server
from tests.unreal_envs.rigging import CAMERA, official_python, running
from trajectories.errors import InputError
from trajectories.rotations import gaze_rotations
from unreal_envs import Client, airsim_settings
from unreal_envs.protocol import FRONT, OPTICAL, ImageType, Weather, pack_pose, unpack_pose
from unreal_envs.rpc import CallRefused

CLEAR_NOON = {"hour": 12, "season": "summer", "cloud": 0.3, "fog": 0, "rain": 0, "snow": 0, "leaves": 0}

# As sent by airsim 1.8.1
PING = "940000a470696e6790"
GET_POSE = "940004b173696d47657456656869636c65506f736591a0"
SET_POSE = (
    "940003b173696d53657456656869636c65506f73659382a8706f736974696f6e83a5785f76616ccb3ff0000000000000a5795f76616ccb40"
    "00000000000000a57a5f76616ccbbff8000000000000ab6f7269656e746174696f6e84a5785f76616ccb0000000000000000a5795f76616c"
    "cb0000000000000000a57a5f76616ccb0000000000000000a5775f76616ccb3ff0000000000000c3a0"
)
GET_IMAGES = (
    "940008ac73696d476574496d61676573939284ab63616d6572615f6e616d65ac66726f6e745f63656e746572aa696d6167655f7479706500"
    "af706978656c735f61735f666c6f6174c2a8636f6d7072657373c284ab63616d6572615f6e616d65ac66726f6e745f63656e746572aa696d"
    "6167655f7479706501af706978656c735f61735f666c6f6174c3a8636f6d7072657373c2a0c2"
)
GET_CAMERA = "940006b073696d47657443616d657261496e666f93ac66726f6e745f63656e746572a0c2"
SET_WEATHER = "940016b673696d53657457656174686572506172616d657465729202cb3ff0000000000000"
SET_TIME = "940017af73696d53657454696d654f6644617996c3b3323032302d30332d32312031323a30303a3030c3003cc3"

OFFICIAL = """
import json, sys, airsim
client = airsim.VehicleClient(ip="127.0.0.1", port=int(sys.argv[1]))
client.confirmConnection()
client.simSetVehiclePose(airsim.Pose(airsim.Vector3r(1, 2, -1.5), airsim.to_quaternion(0.25, 0, 1)), True)
scene, depth = client.simGetImages([
    airsim.ImageRequest("front_center", airsim.ImageType.Scene, False, False),
    airsim.ImageRequest("front_center", airsim.ImageType.DepthPlanar, True, False),
])
png = client.simGetImage("0", airsim.ImageType.Scene)
assert not client.simGetCollisionInfo().has_collided and client.simGetVehiclePose().position.y_val == 2
client.simGetCameraInfo("front_center")
client.simSetCameraFov("front_center", 120)
client.simEnableWeather(True)
for kind in range(8):
    client.simSetWeatherParameter(kind, float(kind == airsim.WeatherParameter.Fog))
client.simSetTimeOfDay(True, "2020-06-21 06:30:00", False, 0, 0, True)
client.reset(), client.simEnableWeather(False), client.simSetTimeOfDay(False)
print(json.dumps([list(scene.image_data_uint8), airsim.get_pfm_array(depth).tolist(), list(png)]))
"""


def looking(yaw, pitch):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = gaze_rotations([yaw], [pitch])[0], (1, 2, -1.5)
    return pose


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The command's process, with its port, started as a packaged map's script would start it."""
    settings = tmp_path_factory.mktemp("serve") / "settings.json"
    content = airsim_settings(CAMERA, port=0) | {"LocalHostIp": ""}
    settings.write_text(json.dumps(content, indent=1), encoding="utf-8-sig", newline="\r\n")
    command = [sys.executable, "-m", "simgen", "serve", "--seed", "3", "-RenderOffscreen", f"-settings={settings}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.port = int(process.stdout.readline().rpartition(":")[2])
            yield process
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def embedded():
    scene = Scene("neighborhood", 3)
    return lambda pose: scene.render([pose], CAMERA, CLEAR_NOON, ["depth"])


def test_it_listens_on_loopback_alone(served):
    listening = [one.laddr for one in psutil.Process(served.pid).net_connections() if one.status == "LISTEN"]
    assert listening == [("127.0.0.1", served.port)]


def test_the_official_client_gets_the_embedded_simulators_frames(served, embedded):
    printed = subprocess.check_output([official_python(), "-c", OFFICIAL, str(served.port)], text=True)
    scene, depth, png = json.loads(printed.splitlines()[-1])
    truth = embedded(looking(1, 0.25))
    assert truth.rgb.std() > 10
    np.testing.assert_array_equal(np.reshape(scene, (16, 24, 3))[..., ::-1], truth.rgb[0])
    np.testing.assert_array_equal(cv2.imdecode(np.uint8(png), cv2.IMREAD_COLOR_RGB), truth.rgb[0])
    np.testing.assert_allclose(depth, np.minimum(truth.depth[0], 10_000), rtol=1e-5)


def test_our_requests_decode_to_the_official_clients_values():
    with running() as api:
        answer, heard = api.server.answer, []

        def listen(name, arguments):
            heard.append(json.loads(json.dumps([name, arguments]), parse_float=lambda text: round(float(text), 9)))
            return answer(name, arguments)

        api.server.answer = listen
        subprocess.run([official_python(), "-c", OFFICIAL, str(api.port)], check=True, capture_output=True)
        official = heard.copy()
        with closing(Client("127.0.0.1", api.port)) as client:
            heard.clear()
            client.set_pose(looking(1, 0.25) @ OPTICAL.T)
            client.images(FRONT, ImageType.SCENE, ImageType.DEPTH_PLANAR)
            client.scene_fov_deg(FRONT)
            client.set_fov_deg(FRONT, 120)
            client.set_weather({Weather.FOG: 1})
            client.set_time("2020-06-21 06:30:00")
    assert len(heard) == 14
    assert [request for request in heard if request not in official] == []


def test_the_recorded_requests_get_right_answers_however_they_are_cut(served, embedded):
    sent = bytes.fromhex(PING + SET_POSE + GET_POSE + SET_WEATHER + SET_TIME + GET_IMAGES + GET_CAMERA)
    with socket.create_connection(("127.0.0.1", served.port), 60) as connection:
        for start in range(0, len(sent), 7):
            connection.sendall(sent[start : start + 7])
        connection.shutdown(socket.SHUT_WR)
        replies = list(msgpack.Unpacker(connection.makefile("rb")))
    assert [reply[:3] for reply in replies] == [[1, number, None] for number in (0, 3, 4, 22, 23, 8, 6)]
    pong, moved, pose, snowed, timed, (scene, depth), camera = (reply[3] for reply in replies)
    assert (pong, moved, snowed, timed) == (True, None, None, None)
    position, orientation = {"x_val": 1, "y_val": 2, "z_val": -1.5}, {"w_val": 1, "x_val": 0, "y_val": 0, "z_val": 0}
    assert pose == camera["pose"] == {"position": position, "orientation": orientation}
    assert (scene["width"], scene["height"], scene["camera_position"], depth["image_type"]) == (24, 16, position, 1)
    truth = embedded(looking(0, 0))  # without snow, as weather was not enabled
    assert scene["image_data_uint8"] == truth.rgb[..., ::-1].tobytes()
    np.testing.assert_allclose(depth["image_data_float"], np.minimum(truth.depth, 10_000).ravel(), rtol=1e-5)
    assert camera["proj_mat"]["matrix"][0][1] == pytest.approx(1 / np.tan(np.pi / 3))


def test_the_other_cameras_and_depths_match_a_plain_in_closed_form():
    def floats(camera, kind):
        request = {"camera_name": camera, "image_type": kind, "pixels_as_float": True}
        (image,) = client.call("simGetImages", [request], "", False)
        return np.reshape(image["image_data_float"], (image["height"], image["width"])), image["camera_position"]

    with running() as api, closing(Client("127.0.0.1", api.port)) as client:
        client.set_pose(looking(0, 0) @ OPTICAL.T)
        np.testing.assert_allclose(floats("3", 1)[0], 2.25)
        y, x = np.mgrid[-71.5:72, -127.5:128] / 128  # a type with no settings is 256x144 at 90 degrees
        np.testing.assert_allclose(floats("3", 2)[0], 2.25 * np.sqrt(1 + x * x + y * y), rtol=1e-3)
        assert floats("front_right", 1)[1]["y_val"] == 2.125
        assert (floats("", 1)[0][7, 12], floats("back_center", 1)[0][7, 12]) == (5, 10_000)


def test_clients_before_1_6_send_one_argument_fewer():
    request = {"camera_name": "front_center", "image_type": 0, "pixels_as_float": False, "compress": False}
    with running() as api, closing(Client("127.0.0.1", api.port)) as client:
        (old,), (new,) = client.call("simGetImages", [request], ""), client.call("simGetImages", [request], "", False)
        assert old["image_data_uint8"] == new["image_data_uint8"] and old["width"] == 24
        assert client.call("simGetImage", "0", 0, "").startswith(b"\x89PNG")
        client.call("simSetCameraFov", "0", 60, "")
        assert client.call("simGetCameraInfo", "0", "")["fov"] == 60


@pytest.mark.parametrize(("camera", "right"), [("bottom_center", 0), ("back_center", 0), ("front_right", 0.125)])
def test_a_cameras_pose_replaces_its_rotation_and_adds_to_its_place(camera, right):
    pose = looking(0.4, -0.2) @ OPTICAL.T
    with running() as api, closing(Client("127.0.0.1", api.port)) as client:
        for _ in range(2):
            client.call("simSetCameraPose", camera, pack_pose(pose), "")
        found = unpack_pose(*client.call("simGetCameraInfo", camera, "")["pose"].values())
    np.testing.assert_allclose(found[:3, :3], pose[:3, :3], atol=1e-6)
    np.testing.assert_allclose(found[:3, 3], (1, 2 + right, -1.5), atol=1e-6)


@pytest.mark.parametrize(
    ("call", "refusal"),
    [
        (("simGetImages", []), "C0002: Function 'simGetImages' was called with .* Expected: 3, got: 1"),
        (("takeoff", 1), "could not find function 'takeoff' with argument count 1"),
        (("simGetCameraInfo", "rear", "", False), "threw an exception.*no camera 'rear'"),
        (("simSetCameraFov", "0", 500, "", False), "fov_deg"),
        (("simSetVehiclePose", 7, True, ""), "threw an exception"),
        (("simGetImage", "0", 7, "", False), "no images of type 7"),
    ],
)
def test_a_wrong_call_is_refused_and_the_connection_lives_on(call, refusal):
    with running() as api, closing(Client("127.0.0.1", api.port)) as client:
        with pytest.raises(CallRefused, match=refusal):
            client.call(*call)
        assert client.call("ping")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"SimMode": "Car"}', "SimMode: should be 'ComputerVision'"),
        ('{"CameraDefaults": {"CaptureSettings": [{"Width": 100000}]}}', "CaptureSettings.0.Width"),
        ('{"SimMode": "ComputerVision",}', "not JSON.*line 1"),
        ("[]", "should be a table"),
    ],
)
def test_settings_that_cannot_be_served_are_named(tmp_path, text, cause):
    (tmp_path / "settings.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        open_server(tmp_path / "settings.json", port=0)


def test_a_mistyped_option_is_not_taken_for_one_of_unreals(cli):
    result = cli("serve", "--prot", "0")
    assert result.returncode == 2 and "Did you mean '--port'?" in result.stderr
