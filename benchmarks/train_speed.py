"""Clips a second of `simgen train`, beside a plain step of the same network on the same device.

    python benchmarks/train_speed.py CORPUS [--seconds 10] [--cpu-time] [--set KEY=VALUE]...

The plain step is full-frame float32 with PyTorch's defaults and Adam, on a batch that is already on the device: it
pays for neither loading nor augmentation. The others are the real loop, from shards, with its records and checkpoints.
`--cpu-time` runs on one thread and counts this process's CPU seconds, for a machine that is busy with other work.
"""

import argparse
import tempfile
import time
from contextlib import closing, suppress

import torch
import torch.nn.functional as F

import dorsalnet
from shards.dataset import ClipDataset
from simgen.cli.allocator import keep_freed_memory
from simgen.config.overrides import parse_assignments
from train.hardware import Ranks, pick_device
from train.loop import Trainer
from train.run.folder import RunFolder
from train.run.plan import Plan


class Stopwatch:
    """Is told the clips done so far. Leaves out the warm-up, and raises `TimeoutError` once it has a rate."""

    clock = time.perf_counter

    def __init__(self, device, seconds, warm_up):
        self.device, self.seconds, self.warm_up, self.start = device, seconds, warm_up, None

    def __call__(self, clips, *_):
        if self.start is None:
            if clips >= self.warm_up:
                self.start = self.now(), clips
        elif self.clock() - self.start[0] > self.seconds:
            self.rate = (clips - self.start[1]) / (self.now() - self.start[0])
            raise TimeoutError

    def now(self):
        torch.get_device_module(self.device).synchronize()
        return self.clock()


def plain(corpus, device, seconds, batch=64):
    model, dataset = dorsalnet.Model().to(device).train(), ClipDataset(corpus)
    x = model.normalise(torch.stack([dataset[i]["rgb"] for i in range(batch)])).contiguous()
    bins = torch.randint(72, (batch, 5), device=device)
    optimiser = torch.optim.Adam(model.parameters(), 0.003)
    watch, clips = Stopwatch(device, seconds, batch * (10 if device.type == "cuda" else 1)), 0
    with suppress(TimeoutError):
        while True:
            layer = model.backbone(x, "layer5")["layer5"]
            t, h, w = layer.shape[2:]
            loss = F.cross_entropy(model.head(layer[:, :, t // 2, h // 4 : 3 * h // 4, w // 4 : 3 * w // 4]), bins)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            watch(clips := clips + batch)
    return watch.rate


def ours(corpus, device, seconds, table):
    plan = Plan({"epochs": 1000} | table)
    with tempfile.TemporaryDirectory() as run, closing(RunFolder(run)) as folder:
        trainer = Trainer(corpus, folder, plan, Ranks(device))
        if plan.shared.cache:  # as in every epoch after the first
            for _ in trainer.batches:
                pass
            trainer.batches.epoch = 0
        watch = Stopwatch(device, seconds, len(trainer.batches.dataset) if device.type == "cuda" else 1)
        with suppress(TimeoutError):
            trainer.run(watch)
    return watch.rate


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--cpu-time", action="store_true")
    arguments = parser.parse_args()
    if arguments.cpu_time:
        torch.set_num_threads(1)
        Stopwatch.clock = time.process_time
    extra = parse_assignments(arguments.set)
    device = pick_device(extra.get("device", "auto"))
    print(torch.cuda.get_device_name() if device.type == "cuda" else f"{device}, {torch.get_num_threads()} threads")
    base = plain(arguments.corpus, device, arguments.seconds)
    print(f"{'plain step':32}{base:10,.1f} clips/s", flush=True)
    keep_freed_memory()  # as the command does
    for name, table in {
        "paper's recipe": {"recipe": "paper"},
        "paper's recipe, uncached": {"recipe": "paper", "cache": False},
        "default recipe": {},
    }.items():
        rate = ours(arguments.corpus, device, arguments.seconds, table | extra)
        print(f"{name:32}{rate:10,.1f} clips/s{rate / base:7.1f}x", flush=True)


if __name__ == "__main__":
    main()
