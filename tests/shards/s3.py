"""A real S3 server on loopback: `rclone serve s3` over a folder."""

import importlib.util
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from unittest import mock

import pytest

RCLONE = os.environ.get("SIMGEN_RCLONE") or shutil.which("rclone")
KEY, SECRET = "AKIDTESTONLY", "a-secret-that-must-not-leak"


class Server:
    def __init__(self, folder):
        self.folder = folder / "buckets"
        (self.folder / "bucket").mkdir(parents=True)
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.port = spare.getsockname()[1]
        self.variables = {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_MAX_ATTEMPTS": "1",  # so that an outage shows at once
            "NO_PROXY": "127.0.0.1",
        }

    def start(self):
        command = [RCLONE, "serve", "s3", self.folder, "--addr", f"127.0.0.1:{self.port}", "--config", os.devnull]
        command += ["--auth-key", f"{KEY},{SECRET}", "--cache-dir", self.folder.parent]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while self.process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.02)
        raise RuntimeError("rclone did not start")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def behind(self, url):
        """The folder in which the server keeps a prefix."""
        return self.folder / url.removeprefix("s3://")


@contextmanager
def serving(folder):
    """A server with one bucket, `s3://bucket`, which this process and those that it starts are set to use."""
    if not (RCLONE and importlib.util.find_spec("s3fs")):
        pytest.skip("needs s3fs and rclone: .ci/s3-server installs rclone, and SIMGEN_RCLONE names it")
    import s3fs

    server = Server(folder)
    server.start()
    s3fs.S3FileSystem.clear_instance_cache()  # or it would go on talking to an earlier server
    try:
        with mock.patch.dict(os.environ, server.variables):
            yield server
    finally:
        server.stop()
