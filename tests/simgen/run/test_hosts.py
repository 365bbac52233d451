"""Three hosts, which are network namespaces on a private bridge with no route out. They share one folder."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.released.cases import HERE
from tests.simgen.run.rig import PATIENCE, digests, isolated
from tests.simgen.run.test_loopback import beyond_loopback

pytestmark = pytest.mark.skipif(not (shutil.which("strace") and shutil.which("ip")), reason="needs strace and ip")

ADDRESSES = {"10.77.0.1", "10.77.0.2", "10.77.0.3"}
NETWORK = r"""
    set -e
    mount -t tmpfs tmpfs /run
    echo "127.0.0.1 localhost $(hostname)" >hosts
    echo "hosts: files" >nsswitch.conf
    mount --bind hosts /etc/hosts
    mount --bind nsswitch.conf /etc/nsswitch.conf
    ip link add bridge0 up type bridge
    for n in 1 2 3; do
        ip netns add host$n
        ip link add link$n up master bridge0 type veth peer name eth0 netns host$n
        ip -n host$n address add 10.77.0.$n/24 dev eth0
        ip -n host$n link set eth0 up
        ip -n host$n link set lo up
    done
"""
# Each host has its own processes, and the command runs on one that is not the head.
CLUSTER = r"""
    mkdir /run/ray
    await() { until [ -e "$1" ]; do sleep 0.1; done; }
    host() { n=$1; shift; ip netns exec host$n unshare --pid --fork --kill-child --mount-proc "$@"; }
    # Process ids start apart, since workers are known by theirs.
    node='n=$0; for _ in $(seq ${n}00); do (:); done; "$1" "$NODE" 10.77.0.$n 10.77.0.1 /run/ray'
    host 1 sh -c "$node" 1 "$1" >node1.log 2>&1 &
    await up-10.77.0.1
    host 3 sh -c "$node" 3 "$1" >node3.log 2>&1 &
    await up-10.77.0.3
    touch hang
    (until [ "$(ls | grep -c ^working-)" -ge 3 ]; do sleep 0.1; done; ip link set link3 down; rm hang) &
    host 2 sh -c "($node) >node2.log 2>&1 &"' until [ -e up-10.77.0.2 ]; do sleep 0.1; done; "$@"' 2 "$@"
"""
TRACED = "strace", "-f", "--seccomp-bpf", "-o", "trace", "-e", "connect,sendto,sendmsg,sendmmsg"


def on_three_hosts(script):
    """Whatever the script leaves running ends with it."""
    *start, shell, option, text, name = isolated("-nm", NETWORK + script)
    return *start, *TRACED, "unshare", "--pid", "--fork", "--kill-child", "--mount-proc", shell, option, text, name


def test_a_link_that_is_cut_changes_no_byte_and_only_the_hosts_are_contacted(stage, calm):
    variables = {"NODE": str(Path(__file__).with_name("node.py")), "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "test"}
    run = stage.run("out", "--address=10.77.0.1:6379", prefix=on_three_hosts(CLUSTER), variables=variables)
    assert "died" in run.ends()
    assert digests(stage.folder / "out") == calm
    assert beyond_loopback((stage.folder / "trace").read_text(errors="replace")) == ADDRESSES


def test_training_across_two_hosts(tmp_path):
    pytest.importorskip("torch")
    script = """
        export WORLD_SIZE=2 LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 MASTER_ADDR=10.77.0.1 MASTER_PORT=29500
        export GLOO_SOCKET_IFNAME=eth0
        RANK=1 ip netns exec host2 "$@" &
        RANK=0 ip netns exec host1 "$@"
        wait $!
    """
    options = "--set=epochs=1", "--set=batch_size=4", "--set=device=cpu"
    command = *on_three_hosts(script), sys.executable, "-m", "simgen", "train", HERE / "corpus", "run", *options
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "run" / "metrics.jsonl").read_text())["clips"] == 16
    contacted = beyond_loopback((tmp_path / "trace").read_text(errors="replace"))
    assert "10.77.0.1" in contacted and contacted <= ADDRESSES
