"""Kill actors, nodes and the driver at random moments, and compare the corpus with an undisturbed one.

    python -m benchmarks.soak [--kills 20] [--seed 0] [--bucket]

It runs a three-node Ray cluster on loopback, and with --bucket an S3 server (see .ci/s3-server).
"""

import argparse
import random
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from tests.shards.s3 import serving
from tests.simgen.generation.rig import Run, cluster, digests, shards_in

VICTIMS = ("actor", "node", "driver")


def soak(start, out, nodes, kills, seed, longest_pause):
    """Disturb the run that `start` begins, and see it to its end. Every kill must find it still at work."""
    rng = random.Random(seed)
    victims = rng.sample((VICTIMS * kills)[:kills], kills)
    run = start()
    try:
        for victim in victims:
            if victim != "driver":  # which may be hit at any moment, even as it starts
                made = shards_in(out)
                run.until(lambda made=made: shards_in(out) > made and nodes.actors())
            time.sleep(rng.uniform(0, longest_pause))
            assert run.process.poll() is None, f"the run ended before the last kill: {run.output}"
            if victim == "actor":
                with suppress(psutil.NoSuchProcess):
                    rng.choice(nodes.actors()).kill()
            elif victim == "node":
                nodes.kill_node(rng.randrange(len(nodes.nodes)))
                nodes.add_node()
            else:
                run.kill()
                run = start()
            yield victim
    except BaseException:
        run.kill()
        raise
    run.ends()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--clips", type=int, default=4000)
    parser.add_argument("--bucket", action="store_true")
    options = parser.parse_args()
    arguments = f"--clips={options.clips}", "--set=shard_size=16", "--set=camera.width=32", "--set=camera.height=32"

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        Run(folder / "calm", *arguments, "--workers=1").ends()
        out = folder / "disturbed"
        if options.bucket:
            stack.enter_context(serving(folder))
            out = "s3://bucket/disturbed"
        nodes, began, kills = stack.enter_context(cluster(3)), time.monotonic(), Counter()
        for victim in soak(
            lambda: Run(out, *arguments, "--address", nodes.address), out, nodes, options.kills, options.seed, 3
        ):
            kills[victim] += 1
            print(f"{time.monotonic() - began:6.1f} s, {shards_in(out):4} shards: killed the {victim}", flush=True)
        calm, disturbed = digests(folder / "calm"), digests(out)
    if differing := sorted({name for name, _ in calm.items() ^ disturbed.items()}):
        raise SystemExit(f"These files differ: {', '.join(differing)}")
    print(f"All {len(calm)} files are identical after {dict(kills)}.")


if __name__ == "__main__":
    main()
