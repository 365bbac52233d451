"""Kill actors, nodes and the driver at random moments, and compare the corpus with an undisturbed one.

    python -m benchmarks.soak [--kills 20] [--seed 0] [--bucket]

It runs a three-node Ray cluster on loopback, and with --bucket an S3 server (see .ci/s3-server).
"""

import argparse
import random
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from tests.shards.s3 import serving
from tests.simgen.run.rig import Stage, cluster, digests, shards_in, until

VICTIMS = ("actor", "node", "driver")


def soak(stage, nodes, out, victims, rng, clips, longest_pause):
    """Make a corpus while killing each victim in turn, and return the names of the files that differ for it."""
    stage.run("calm", "--workers=1", clips=clips).ends()
    stage.cue("dawdle", 0.25)  # seconds a clip, so that the run outlasts the kills on any machine
    start = partial(stage.run, out, clips=clips, variables={"RAY_ADDRESS": nodes.address})
    run = start()
    for victim in victims:
        if victim != "driver":  # which may be hit at any moment, even as it starts
            made = shards_in(out)
            run.until(lambda made=made: shards_in(out) > made)
        time.sleep(rng.uniform(0, longest_pause))
        assert run.process.poll() is None, f"the run ended before the last kill: {run.output}"
        if victim == "actor":
            rng.choice(until(nodes.actors)).kill()
        elif victim == "node":
            nodes.kill_node(rng.randrange(len(nodes.nodes)))
            nodes.add_node()
        else:
            run.kill()
            run = start()
        print(f"Killed the {victim} at {shards_in(out)} shards", flush=True)
    stage.uncue("dawdle")
    run.ends()
    return sorted({name for name, _ in digests(stage.folder / "calm").items() ^ digests(out).items()})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--bucket", action="store_true")
    options = parser.parse_args()
    rng = random.Random(options.seed)
    victims = rng.sample((VICTIMS * options.kills)[: options.kills], options.kills)

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if options.bucket:
            stack.enter_context(serving(folder))
        nodes, stage = stack.enter_context(cluster(3)), stack.enter_context(closing(Stage(folder)))
        out = "s3://bucket/out" if options.bucket else folder / "out"
        if differing := soak(stage, nodes, out, victims, rng, clips=60 * options.kills, longest_pause=2):
            raise SystemExit(f"These files differ: {', '.join(differing)}")
        print(f"All {len(digests(out))} files are identical after {dict(Counter(victims))}.")


if __name__ == "__main__":
    main()
