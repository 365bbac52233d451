"""Cutting footage into clips: when each one is, which split it is in, and its frames."""

from collections.abc import Iterable, Iterator

import numpy as np

from dorsalnet.analyses.frames import Fitter
from dorsalnet.analyses.retiming import between
from dorsalnet.analyses.video import Frame
from shards.manifest import SPLITS, Split
from simgen.config.corpus import Splits

ON_TIME = 0.15  # of a step. A frame so near to the time that a clip needs is used as it is
GAP = 1.75  # usual steps. A clip does not span a longer one


def usual_rate(times: np.ndarray) -> float:
    """Frames a second, leaving out gaps, and averaging out time stamps that are rounded or jitter."""
    steps = np.diff(times)
    usual = steps[np.abs(steps / np.quantile(steps, 0.5, method="lower") - 1) < 0.5]
    rate = 1 / usual.mean()
    slack = np.ptp(usual) / usual.sum() + 1e-6  # as a share: what the jitter leaves open
    # The simplest number that it may be, so that footage from one camera always gives the same rate
    return next(near for digits in range(9) if abs((near := round(float(rate), digits)) / rate - 1) <= slack)


def clip_times(times: np.ndarray, frames: int, fps: float, stride: int) -> np.ndarray:
    """Evenly spaced times (clips, frames) for each clip that the frames cover without a gap. Each begins at a frame."""
    firsts, index, rate = [], 0, usual_rate(times)
    while index < len(times):
        firsts.append(times[index])
        index = max(index + 1, int(np.searchsorted(times, times[index] + stride / fps - 0.5 / rate)))
    clips = np.array(firsts)[:, None] + np.arange(frames) / fps
    clips = clips[clips[:, -1] <= times[-1] + ON_TIME / max(rate, fps)]
    before, after = sources(times, clips, fps)
    gaps = np.append(0, np.cumsum(np.diff(times) > GAP / rate))
    return clips[gaps[before[:, 0]] == gaps[after[:, -1]]]


def sources(times: np.ndarray, clips: np.ndarray, fps: float) -> tuple[np.ndarray, np.ndarray]:
    """The frames on either side of each of the clips' times. They are the same if one is on time."""
    after = np.searchsorted(times, clips).clip(1, len(times) - 1)
    nearest = after - (clips - times[after - 1] < times[after] - clips)
    on_time = np.abs(times[nearest] - clips) <= ON_TIME / max(usual_rate(times), fps) * 1.0001
    return np.where(on_time, nearest, after - 1), np.where(on_time, nearest, after)


def split_clips(before: np.ndarray, after: np.ndarray, splits: Splits) -> dict[Split, np.ndarray]:
    """The clips of each split: training first, and test last. Those that share a frame with a later split's go."""
    found, stop = {}, len(before)
    for split in reversed(SPLITS):
        later = sum(splits.shares[name] for name in SPLITS[SPLITS.index(split) + 1 :])
        count = round(stop * splits.shares[split] / (1 - later)) if splits.shares[split] else 0
        found[split] = np.arange(stop - count, stop)
        if count:
            stop = int(np.searchsorted(after[:, -1], before[stop - count, 0]))
    return {split: found[split] for split in SPLITS}


def cut(frames: Iterable[Frame], fit: Fitter, times: np.ndarray, clips: np.ndarray, fps: float) -> Iterator[np.ndarray]:
    """The uint8 frames of clips that are in order of time. Only one clip's are held at once."""
    before, after = sources(times, clips, fps)
    needed, numbered = np.zeros(len(times), bool), enumerate(frames)
    needed[before] = needed[after] = True
    held: dict[int, np.ndarray] = {}
    for wanted, firsts, lasts in zip(clips, before, after, strict=True):
        held = {index: frame for index, frame in held.items() if index >= firsts[0]}
        while lasts[-1] not in held:
            index, (_, pixels, aspect) = next(numbered)
            if needed[index]:
                held[index] = fit(pixels, aspect)
        clip = [
            held[a] if a == b else next(between(held[a], held[b], [(time - times[a]) / (times[b] - times[a])]))
            for time, a, b in zip(wanted, firsts, lasts, strict=True)
        ]
        yield np.round(clip).clip(0, 255).astype(np.uint8)
