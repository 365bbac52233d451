"""What each effect of a real camera costs some models: python benchmarks/camera_effects.py MODEL...

The clips are the same but for the effect, which the renderer draws. Training adds its own by other code.
"""

import argparse
import logging
from pathlib import Path

import numpy as np

import dorsalnet
import simgen
from simgen.config.template import PRESETS
from trajectories.labels import OMEGA
from trajectories.tables import table

EFFECTS = {"None": {}, "Blur": {"exposure_time": 0.03}, "Rolling shutter": {"readout_time": 0.03}}
EFFECTS |= {"Noise": {"noise": 2}, "Drifting exposure": {"exposure_drift": 0.3}}
CAMERA = {"width": 128, "height": 96, "min_fov_deg": 65, "fov_deg": 65.01}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--clips", type=int, default=300)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    models = [dorsalnet.load(name).for_lens(65) for name in options.models]
    rows = [["Rotation error, rad/s (share within the interval)", *(Path(name).name for name in options.models)]]
    for name, effect in EFFECTS.items():
        overrides = {"camera": CAMERA | effect, "splits": {"val": 0, "test": 1}}
        clips = list(simgen.clips(PRESETS / "camera.toml", "test", clips=options.clips, seed=2027, overrides=overrides))
        rows.append([name, *(score(model, clips) for model in models)])
    print(table(rows))


def score(model, clips):
    errors, inside = [], []
    for start in range(0, len(clips), 20):
        some = clips[start : start + 20]
        found = model.estimate(np.stack([clip.rgb for clip in some]))
        for name in OMEGA:
            value, _, high = (end.numpy() for end in found[name])
            errors.append(np.abs(value - [clip.info[name] for clip in some]))
            inside.append(errors[-1] <= high - value)
    return f"{np.concatenate(errors).mean():.4f} ({np.concatenate(inside).mean():.0%})"


if __name__ == "__main__":
    main()
