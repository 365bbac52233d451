import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("numba_cuda", reason="needs the extra [cuda]")


@pytest.mark.parametrize("simulated", [True, False], ids=["simulator", "gpu"])
def test_cuda_frames_match_the_cpus(tmp_path, simulated):
    from numba import cuda

    if not (simulated or cuda.is_available()):
        pytest.skip("needs a GPU")
    script, saved = Path(__file__).with_name("cuda_scene.py"), tmp_path / "frames.npz"
    subprocess.run(
        [sys.executable, script, saved], env=os.environ | {"NUMBA_ENABLE_CUDASIM": str(+simulated)}, check=True
    )
    frames = np.load(saved)
    assert frames["cpu"].std() > 30
    assert np.mean(np.abs(frames["cpu"].astype(int) - frames["cuda"]).max(axis=-1) <= 1) >= 0.99


def test_every_kernel_compiles_to_ptx(monkeypatch):
    from numba import cuda, typeof

    from simgen.render.cuda import kernels
    from simgen.render.packing import pack
    from simgen.worlds.world import World

    # Numba asks which GPU there is when it compiles a function that a kernel calls.
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))

    def array(dimensions, kind=np.float32):
        return np.zeros((1,) * dimensions, kind)

    geometry, queue = pack(World()).geometry, (array(2, np.int32), array(1, np.int64), 1)
    lists = kernels.DrawLists(array(2), array(2, np.int32), array(1, np.int32), array(2, np.int32))
    views = kernels.Pass(array(1, kernels.VIEW), array(1, np.int32), array(1, np.uint64), 4, 1, 1)
    shading = array(1, kernels.EYE), array(1, kernels.LIGHT), array(2), array(1, np.uint8)
    for kernel, arguments, instruction in (
        (kernels.draw_small, (geometry, lists, views, *queue), "max.u64"),
        (kernels.draw_large, (geometry, lists, views, *queue), "max.u64"),
        (kernels.keep_shadows, (views, array(2), 1), "st.global"),
        (kernels.shade, (geometry, lists, views, *shading), "sqrt"),
    ):
        ptx, _ = cuda.compile_ptx(kernel.py_func, tuple(map(typeof, arguments)), cc=(9, 0))
        assert ".entry" in ptx
        assert instruction in ptx
