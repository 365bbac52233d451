"""Corpora in other libraries' loops. tests/test_docs.py runs the manual's own recipes for them."""

import json
import subprocess
import sys

from shards.dataset import ClipDataset
from shards.index import write_index
from shards.manifest import Manifest
from shards.store import Store
from tests.train.synthetic import make_corpus

DATASETS = """
import datasets, json, numpy as np
splits = datasets.load_dataset("corpus", cache_dir="cache")
print(json.dumps({name: [[list(clip), int(np.sum(clip["rgb.png"]))] for clip in splits[name]] for name in splits}))
"""

LIGHTNING = """
import json, lightning, torch
from shards.dataset import ClipDataset
from shards.stream import ClipStream
seen = []

class Counting(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
    def train_dataloader(self):
        return ClipStream(ClipDataset("corpus", "train"), 4)
    def val_dataloader(self):
        return ClipStream(ClipDataset("corpus", "val"), 2, shuffle=False)
    def training_step(self, batch):
        seen.append(["train", batch["index"].tolist()])
        return self.weight * batch["speed"].sum()
    def validation_step(self, batch):
        seen.append(["sanity" if self.trainer.sanity_checking else "val", batch["index"].tolist()])
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())

quiet = dict(accelerator="cpu", max_epochs=2, logger=False, enable_progress_bar=False, enable_model_summary=False)
saving = lightning.pytorch.callbacks.ModelCheckpoint("saved", "{step}", every_n_train_steps=2, save_top_k=-1)
lightning.Trainer(callbacks=[saving], **quiet).fit(Counting())
whole, seen = seen, []
lightning.Trainer(enable_checkpointing=False, **quiet).fit(Counting(), ckpt_path="saved/step=2.ckpt")
print(json.dumps([whole, seen]))
"""


def run(script, folder):
    store = Store(make_corpus(folder / "corpus", 20, 8, 2))
    write_index(store, Manifest.read(store))
    return json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=folder).splitlines()[-1])


def test_hugging_face_sees_the_clips_and_not_the_index(tmp_path):
    found, members = run(DATASETS, tmp_path), ["json", "rgb.png", "__key__", "__url__"]
    assert found == {
        name: [[members, int(clip["rgb"].sum())] for clip in ClipDataset(tmp_path / "corpus", split)]
        for name, split in {"train": "train", "validation": "val", "test": "test"}.items()
    }


def test_lightning_validates_on_every_clip_and_resumes_within_an_epoch(tmp_path):
    def clips(steps, stage):
        return [clip for name, batch in steps if name == stage for clip in batch]

    whole, resumed = run(LIGHTNING, tmp_path)
    assert clips(whole, "sanity") and clips(whole, "val") == list(range(8)) * 2
    assert sorted(clips(whole, "train")) == sorted(list(range(20)) * 2)
    assert clips(resumed, "train") == clips(whole, "train")[8:]
