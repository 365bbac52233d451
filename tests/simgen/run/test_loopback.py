"""A local run on Ray listens on loopback alone and contacts nothing. It is watched where nothing could leave."""

import ipaddress
import re
import shutil
import subprocess
import sys

import platformdirs
import pytest

from tests.simgen.run.rig import digests, isolated


def beyond_loopback(trace):
    """The internet addresses in strace's output, bound or sent to, that are not this machine's loopback."""
    texts = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace)
    addresses = {text.removeprefix("::ffff:") for text in texts}
    return {address for address in addresses if not ipaddress.ip_address(address).is_loopback}


def test_the_detector_on_a_made_up_trace():
    trace = """
        bind(3, {sa_family=AF_INET, sin_port=htons(0), sin_addr=inet_addr("127.0.0.1")}, 16) = 0
        bind(3, {sa_family=AF_INET, sin_port=htons(0), sin_addr=inet_addr("0.0.0.0")}, 16) = 0
        connect(3, {sa_family=AF_INET, sin_port=htons(80), sin_addr=inet_addr("192.0.2.1")}, 16) = -1
        bind(3, {sa_family=AF_INET6, sin6_port=htons(0), inet_pton(AF_INET6, "::", &sin6_addr)}, 28) = 0
        connect(3, {sa_family=AF_INET6, inet_pton(AF_INET6, "::ffff:127.0.0.1", &sin6_addr)}, 28) = 0
        connect(3, {sa_family=AF_INET6, inet_pton(AF_INET6, "::1", &sin6_addr)}, 28) = 0
    """
    assert beyond_loopback(trace) == {"0.0.0.0", "192.0.2.1", "::"}


@pytest.mark.skipif(not (shutil.which("strace") and shutil.which("ip")), reason="needs strace and ip")
def test_a_local_run_keeps_to_loopback(stage, calm):
    script = 'ip link set lo up && exec strace -f --seccomp-bpf -o trace -e connect,bind,sendto,sendmsg,sendmmsg "$@"'
    home = stage.folder / "home"
    home.mkdir()
    variables = {"HOME": str(home), "XDG_CACHE_HOME": str(platformdirs.user_cache_path())}
    stage.run("out", "--workers=2", prefix=isolated("--net", script), variables=variables).ends()
    trace = (stage.folder / "trace").read_text(errors="replace")
    assert re.search(r"bind\(.*127\.0\.0\.1", trace)
    assert beyond_loopback(trace) == set()
    assert "htons(53)" not in trace  # a name server on loopback would pass the question on
    assert not any(home.iterdir())  # where Ray would leave a token
    assert digests(stage.folder / "out") == calm


@pytest.mark.skipif(not shutil.which("ip"), reason="needs ip")
def test_a_run_on_ray_leaves_the_calling_process_as_it_was(tmp_path, calm):
    program = """if True:
        import os, signal, sys
        import psutil
        from simgen import generate

        def state():
            return dict(os.environ), sys.path[:], sys.excepthook, signal.getsignal(2), signal.getsignal(15)

        before = state()
        generate("out", {"camera": {"width": 8, "height": 8}}, clips=10, world="dots", workers=2)
        assert state() == before and "ray" not in sys.modules and not psutil.Process().children()
    """
    command = *isolated("--net", 'ip link set lo up && exec "$@"'), sys.executable, "-c", program
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
