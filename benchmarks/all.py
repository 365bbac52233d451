"""Every ratio in docs/performance.md: python benchmarks/all.py CHECKPOINT

CHECKPOINT is the published DorsalNet, or any run.
What this machine lacks (Mesa, a GPU) fails alone, and is listed at the end.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch

HERE = Path(__file__).parent
WORLDS = ["default", "neighborhood", "forest", "blocks", "mountains", "indoor", "dots"]

with tempfile.TemporaryDirectory() as folder:
    corpus, client = f"{folder}/corpus", f"{folder}/client"
    subprocess.run([sys.executable, "-m", "simgen", "generate", corpus, "--clips", "1600"], check=True)
    subprocess.run([HERE.parent / ".ci" / "airsim-client", client], check=False)
    benchmarks = [
        ["render.py", *WORLDS, "--clips", "1000", "--compared", "40"],
        ["costs.py"],
        ["scene.py", "--clips", "8"],
        ["walking.py"],
        ["eyes.py"],
        ["movers.py"],
        ["driver.py", "workers", "8192"],
        ["airsim.py", f"{client}/bin/python"],
        ["loading.py", corpus],
        ["train_speed.py", corpus],
        ["align.py", sys.argv[1], "--cells", "2"],
        ["commands.py"],
        *([["gpu.py", f"{folder}/gpu"]] if torch.cuda.is_available() else []),
    ]
    failed = []
    for name, *arguments in benchmarks:
        print(f"\n## {name}\n", flush=True)
        if subprocess.run([sys.executable, HERE / name, *arguments], check=False).returncode:
            failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
