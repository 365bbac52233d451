"""Clips a second of `simgen train`, beside the best plain step of the same network on the same device.

    python benchmarks/train_speed.py CORPUS [--seconds 4] [--cpu-time] [--set KEY=VALUE]...

The plain step is the whole network in float32 with Adam, on a batch that is already on the device: it pays for neither
loading nor augmentation. It gets the command's allocator, and its best batch size and memory layout. The others are the
real loop, from shards, with its records and checkpoints. On a CPU it also shows a Python call, which has the caller's
allocator, and the first convolution beside the best rate measured. Then it repeats the main rows under AVX2.
`--cpu-time` runs on one thread and counts this process's CPU seconds, for a machine that is busy with other work.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from itertools import product

import torch
import torch.nn.functional as F

import dorsalnet
import train.loop
from shards.dataset import ClipDataset
from simgen.cli.allocator import keep_freed_memory
from simgen.config.overrides import parse_assignments
from train.hardware import Ranks, has_bfloat16, pick_device
from train.loop import Trainer
from train.run.folder import RunFolder
from train.run.plan import Plan

PAPER = {"recipe": "paper"}
LAYOUTS = {"channels first": torch.contiguous_format, "channels last": torch.channels_last_3d}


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


def rate_of(function, size, device, seconds):
    """Of a function that does so much at each call."""
    watch, done = Stopwatch(device, seconds, size * (10 if device.type == "cuda" else 1)), 0
    with suppress(TimeoutError):
        while True:
            function()
            watch(done := done + size)
    return watch.rate


def plain(dataset, device, seconds, batch, layout):
    model = dorsalnet.Model().to(device).train()
    model.backbone.to(memory_format=layout)
    clips = torch.stack([dataset[i % len(dataset)]["rgb"] for i in range(batch)])
    x, bins = model.normalise(clips).contiguous(memory_format=layout), torch.randint(72, (batch, 5), device=device)
    optimiser = torch.optim.Adam(model.parameters(), 0.003)

    def step():
        layer = model.backbone(x, "layer5")["layer5"]
        t, h, w = layer.shape[2:]
        loss = F.cross_entropy(model.head(layer[:, :, t // 2, h // 4 : 3 * h // 4, w // 4 : 3 * w // 4]), bins)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    return rate_of(step, batch, device, seconds)


def best_plain(corpus, device, seconds):
    dataset, sizes = ClipDataset(corpus), (32, 64, 128) if device.type == "cuda" else (2, 8, 32)
    rates = []
    for name, batch in product(LAYOUTS, sizes):
        rates.append(plain(dataset, device, seconds / 4, batch, LAYOUTS[name]))
        show(f"plain step, {name}, batch {batch}", rates[-1])
    return max(rates)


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


def first_convolution(device, seconds, base):
    """Its speed on the default crop. The limit is the best rate of it, a wide convolution and a matrix product."""
    dtype, clips = torch.bfloat16 if has_bfloat16(device) else torch.float32, 2 * torch.get_num_threads()
    x, weight, wide, square = (
        torch.randn(shape, dtype=dtype).contiguous(memory_format=torch.channels_last_3d)
        for shape in [(clips, 3, 9, 95, 95), (64, 3, 5, 7, 7), (clips, 128, 1, 50, 50), (128, 128, 1, 3, 3)]
    )
    y = F.conv3d(x, weight.requires_grad_(), stride=(1, 2, 2))
    work = y[0].numel() * weight[0].numel()
    forward = rate_of(lambda: F.conv3d(x, weight, stride=(1, 2, 2)), clips * work, device, seconds / 4)
    backward = rate_of(lambda: torch.autograd.grad(y, weight, y, retain_graph=True), clips * work, device, seconds / 4)
    peers = {lambda: F.conv3d(wide, square): clips * 48 * 48 * square.numel()}
    if dtype == torch.bfloat16:  # in float32 it is MKL's, which ignores oneDNN's limit on instructions
        matrix = torch.randn(1536, 1536, dtype=dtype)
        peers[lambda: matrix @ matrix] = len(matrix) ** 3
    limit = max(forward, backward, *(rate_of(*peer, device, seconds / 4) for peer in peers.items()))
    print(
        f"First convolution in {dtype}, {work / 1e9:.2f} G multiply-adds a clip each way: {forward / 1e9:.0f} G/s "
        f"({forward / limit:.0%}) and its gradient {backward / 1e9:.0f} G/s ({backward / limit:.0%}), against "
        f"{limit / 1e9:.0f} G/s at best"
    )
    show("those two alone", 1 / (work / forward + work / backward), base)
    show("those two alone, at that best rate", limit / (2 * work), base)


def show(name, rate, base=None):
    print(f"{name:44}{rate:10,.1f} clips/s" + (f"{rate / base:7.1f}x" if base else ""), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--cpu-time", action="store_true")
    arguments = parser.parse_args()
    if arguments.cpu_time:
        torch.set_num_threads(1)
        Stopwatch.clock = time.process_time
    extra, corpus, seconds = parse_assignments(arguments.set), arguments.corpus, arguments.seconds
    device, isa = pick_device(extra.get("device", "auto")), os.environ.get("ONEDNN_MAX_CPU_ISA")
    on_cpu = f"{device}, {torch.get_num_threads()} threads, {isa or torch.backends.cpu.get_cpu_capability()}"
    print(torch.cuda.get_device_name() if device.type == "cuda" else on_cpu, flush=True)
    if device.type == "cpu":
        train.loop.POLL_STEPS = 1  # so that the stopwatch is told of every step
    in_full = device.type == "cpu" and not isa
    called = in_full and ours(corpus, device, seconds, PAPER | extra)  # first, as the allocator cannot be set back
    keep_freed_memory()  # as the command does
    base = best_plain(corpus, device, seconds)
    tables = {"paper's recipe": PAPER, "default recipe": {}}
    if not isa:
        tables["paper's recipe, uncached"] = PAPER | {"cache": False}
    for name, table in tables.items():
        show(name, ours(corpus, device, seconds, table | extra), base)
    if called:
        show("paper's recipe, as a Python call", called, base)
    if device.type == "cpu":
        first_convolution(device, seconds, base)
    if in_full and torch.backends.cpu.get_cpu_capability() == "AVX512":
        limits = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}  # convolutions, and everything else
        subprocess.run([sys.executable, *sys.argv], env=os.environ | limits, check=True)


if __name__ == "__main__":
    main()
