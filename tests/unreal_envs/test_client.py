import math
import socket
import threading
from contextlib import closing, contextmanager, suppress

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unreal_envs.fake import DIALECTS, yard
from tests.unreal_envs.rigging import CAMERA, running
from trajectories.rotations import gaze_rotations
from unreal_envs import Client
from unreal_envs.protocol import FRONT, OPTICAL, ImageType, pack_pose, unpack_pose
from unreal_envs.rpc import Connection, Fault

NAMES = dict(zip(DIALECTS, ("AirSim 1.3-1.5", "AirSim 1.6-1.8", "Colosseum", "Cosys-AirSim"), strict=True))


def looking(yaw, pitch, position=(1, 2, -1.5)):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = gaze_rotations([yaw], [pitch])[0], position
    return pose


@pytest.mark.parametrize(("dialect", "faults"), [*((one, {}) for one in DIALECTS), ("airsim-1.4", {"rgba": True})])
def test_each_dialect_is_detected_and_gives_rgb(dialect, faults):
    pose = looking(0.4, -0.3)
    with running(dialect, **faults) as api, closing(Client("127.0.0.1", api.port)) as client:
        assert client.dialect.name == NAMES[dialect]
        client.set_pose(pose @ OPTICAL.T)
        scene, depth = client.images(FRONT, ImageType.SCENE, ImageType.DEPTH_PLANAR)
        assert client.scene_fov_deg(FRONT) == pytest.approx(120)
    truth = yard(CAMERA, pose, {})
    np.testing.assert_array_equal(scene.pixels, truth.rgb[0])
    np.testing.assert_allclose(depth.pixels, np.minimum(truth.depth[0], 10_000), rtol=1e-3)
    np.testing.assert_allclose(scene.pose @ OPTICAL, pose, atol=1e-6)


@given(st.floats(-math.pi, math.pi), st.floats(-1.57, 1.57), st.booleans())
def test_a_gaze_becomes_airsims_quaternion(yaw, pitch, as_array):
    pose = looking(yaw, pitch) @ OPTICAL.T
    cy, sy, cp, sp = math.cos(yaw / 2), math.sin(yaw / 2), math.cos(pitch / 2), math.sin(pitch / 2)
    _, sent = pack_pose(pose, as_array=True)
    assert abs(np.dot(sent, [cy * cp, -sy * sp, cy * sp, sy * cp])) == pytest.approx(1)
    packed = pack_pose(pose, as_array)
    np.testing.assert_allclose(unpack_pose(*(packed if as_array else packed.values())), pose, atol=1e-12)


@contextmanager
def answering(behave):
    """A connection to a server that does something of its own with the first request."""

    def serve():
        connection, _ = server.accept()
        with connection, suppress(OSError):
            connection.recv(1000)
            behave(connection)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        with closing(Connection(*server.getsockname(), timeout=0.3)) as connection:
            yield connection


def drip(connection):
    connection.sendall(b"\xc6\x00\xff\xff\xff")  # the start of 16 MB
    while not threading.Event().wait(0.02):
        connection.sendall(b"\0")


@pytest.mark.parametrize(
    ("behave", "cause"),
    [
        (lambda connection: connection.recv(1), "hung: ping had no answer within 0.3 s"),
        (drip, "hung"),
        (lambda connection: connection.sendall(b"\x94\x01"), "closed the connection"),
        (lambda connection: connection.sendall(b"HTTP/1.1 400 Bad Request\r\n"), "not in AirSim's protocol"),
        (lambda connection: connection.sendall(msgpack.packb([1, 7, None, True])), "another call"),
        (lambda connection: connection.sendall(msgpack.packb([1, 0, "bad cast", None])), "refused ping: bad cast"),
    ],
)
def test_a_call_that_goes_wrong_names_the_cause(behave, cause):
    with answering(behave) as connection, pytest.raises(Fault, match=cause):
        connection.call("ping")


def test_an_answer_of_the_wrong_shape_is_the_instances_fault():
    with running() as api, closing(Client("127.0.0.1", api.port)) as client:
        api.server.methods["simGetImages"] = lambda *arguments: [{"width": 24}]
        with pytest.raises(Fault, match="no known dialect"):
            client.images(FRONT, ImageType.SCENE)
