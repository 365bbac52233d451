"""GPU workers on one machine divide its cores. No GPU is needed: Ray only counts them."""

from types import SimpleNamespace

import pytest

import simgen
from shards.store import Store
from simgen.run import gpu_pool
from simgen.run.actor import Actor
from simgen.run.cluster import local_ray
from simgen.run.fingerprint import check_environments


@pytest.mark.parametrize(("cores", "gpus", "processes"), [(16, 1, 16), (16, 4, 4), (30, 4, 7), (2, 8, 1)])
def test_each_gpu_gets_its_share_of_the_cores(monkeypatch, cores, gpus, processes):
    context = SimpleNamespace(get_memory_info=lambda: SimpleNamespace(free=2**36))
    monkeypatch.setattr("numba.cuda.current_context", lambda: context)
    monkeypatch.setattr(gpu_pool, "cores", lambda: cores)
    assert gpu_pool.gpu_processes(gpus) == processes


def test_an_actor_learns_how_many_gpus_its_node_has(tmp_path):
    config, store = simgen.load_config(device="cuda"), Store(tmp_path)
    with store.locked(), local_ray(1, gpus=3) as ray:
        actor = ray.remote(num_gpus=1)(Actor).remote()
        ray.get(actor.start.remote(config, store, 0, check_environments(config), str(tmp_path)))
        assert ray.get(actor.__ray_call__.remote(lambda self: self.gpus)) == 3
