"""What five movers cost beside the same clips without them, and how well their flow explains their pixels."""

import argparse
import time
from collections import defaultdict

import cv2
import numpy as np

import simgen
from shards.clip import encode
from simgen.run.clip_maker import ClipMaker
from trajectories.flow import split_flow

FIRST = 256  # from here on, a world lasts for 256 clips


def cost(world: str | None, clips: int, repeats: int) -> np.ndarray:
    """CPU milliseconds to make and encode a clip, with no movers and with five: the least of some repeats."""
    seconds = np.zeros((clips, 2))
    config = simgen.load_config(world=world, clips=10_000)
    for environment in config.model_dump(mode="json")["environments"]:
        tables = ({"environments": [environment | {"movers": {"count": count}}]} for count in (0, 5))
        makers, times = [ClipMaker(simgen.load_config(table)) for table in tables], np.full((clips, 2), np.inf)
        for index in list(range(clips)) * repeats:
            for number, maker in enumerate(makers):
                start = time.process_time()
                encode(next(maker.clips("train", range(FIRST + index, FIRST + index + 1))), "png")
                times[index, number] = min(times[index, number], time.process_time() - start)
        seconds += times * environment["weight"]
    return 1000 * seconds.mean(axis=0) / sum(one.weight for one in config.environments)


def warping(world: str | None, clips: int) -> dict[str, float]:
    """By kind, on its pixels that stay in sight: what warping by the flow leaves, over what the still world's does."""
    config = {"clips": clips, "outputs": "depth,flow,instances,occlusion", "splits": {"val": 0, "test": 0}}
    left: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
    for clip in simgen.clips(config, world=world, overrides={"movers.count": 5}):
        still, _ = split_flow(clip.flow, clip.depth, clip.info["poses"], clip.info["intrinsics"])
        errors = np.array([_errors(np.float32(clip.rgb), flow) for flow in (clip.flow, still)])
        for mover in clip.info["movers"]:
            seen = (clip.instances[:-1] == mover["instance"]) & (clip.occlusion == 0)
            for name in "all", mover["kind"]:
                left[name] += errors[:, seen].sum(axis=1)
    return {name: moved / unmoved for name, (moved, unmoved) in sorted(left.items())}


def _errors(frames: np.ndarray, flow: np.ndarray) -> np.ndarray:
    y, x = np.indices(flow.shape[1:3], np.float32)
    warped = [
        cv2.remap(frames[k + 1], x + one[..., 0], y + one[..., 1], cv2.INTER_LINEAR) for k, one in enumerate(flow)
    ]
    return np.abs(warped - frames[:-1]).sum(axis=-1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--world", help="by default, the default mix")
    parser.add_argument("--clips", type=int, default=30)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    without, five = cost(arguments.world, arguments.clips, arguments.repeats)
    print(f"{without:.1f} ms a clip without movers, {five:.1f} with five: {five / without:.2f} times")
    print(", ".join(f"{name} {share:.2f}" for name, share in warping(arguments.world, 2 * arguments.clips).items()))
