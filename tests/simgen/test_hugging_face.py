"""Hugging Face `datasets` reads corpora whose clips differ in their entries, and loses nothing."""

import json
import subprocess
import sys

import numpy as np
import pytest

import simgen
from shards.clip import flatten

SPEEDS = {"motion.speed": [1, 2, 3, 4, 5, 6]}  # `datasets` takes its types from the first five clips
CORPORA = {
    "fog": {"factors": {"conditions.fog": [0, 0.5]} | SPEEDS},
    "gaze": {"factors": {"motion.gaze": ["turn", "fixate"]} | SPEEDS, "codec": "npy"},
    "movers": {"factors": {"movers.count": [0, 1]} | SPEEDS, "outputs": ["flow", "instances"], "compress": True},
}
BASE = {"clips": 12, "camera": {"width": 8, "height": 6, "frames": 3}, "splits": {"val": 0, "test": 0}}

READ = """
import datasets, json, sys, numpy as np
for name in sys.argv[1:]:
    for streaming in True, False:
        clips = datasets.load_dataset(name, split="train", streaming=streaming, cache_dir="cache")
        print(json.dumps(list(clips), default=lambda array: np.asarray(array).tolist()))
"""


def test_every_entry_and_array_comes_back(tmp_path):
    wanted = []
    for name, table in CORPORA.items():
        simgen.generate(tmp_path / name, BASE | table, world="blocks", workers=1, progress=False)
        wanted += [list(simgen.clips(BASE | table, world="blocks"))] * 2
    lines = subprocess.check_output([sys.executable, "-c", READ, *CORPORA], cwd=tmp_path).splitlines()
    for clips, rows in zip(wanted, map(json.loads, lines), strict=True):
        for clip, row in zip(clips, rows, strict=True):
            ours, theirs = flatten(clip.info), flatten(row["json"])
            assert [one["kind"] for one in ours.pop("movers", [])] == [one["kind"] for one in theirs.pop("movers", [])]
            assert ours.keys() == theirs.keys()
            for key, value in ours.items():
                assert np.ravel(theirs[key]).tolist() == pytest.approx(np.ravel(value).tolist(), abs=1e-9)
            for name, array in clip.arrays.items():
                (member,) = (key for key in row if key.startswith(f"{name}."))
                np.testing.assert_array_equal(np.reshape(row[member], array.shape), array)
