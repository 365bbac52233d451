"""The share of an epoch that an objective's own work takes: its bank, clustering and neighbours.

    python benchmarks/objective_costs.py CORPUS [--items 40000] [--steps 12] [--set KEY=VALUE]...

CORPUS gives the clips' size and one batch of them. The bank and the clusterings are of full size, and are filled with
random rows, on which k-means never ends early. A few steps are timed and scaled to the epoch. A step's own work is what
it takes beyond a step of `classification`, which has the same network and views. On a CPU, times are CPU time.
"""

import argparse
import copy
import statistics
import time

import torch
import torch.nn.functional as F

from shards.dataset import ClipDataset
from shards.stream import ClipStream
from simgen.config.overrides import parse_assignments
from train.hardware import Ranks, pick_device
from train.objectives import OBJECTIVES
from train.objectives.base import Epoch, Task
from train.objectives.parts.labels import Labels, hide
from train.run.plan import Plan
from train.run.step import WARM_UP_CALLS, Stepper

NAMES = ("classification", "instance_recognition", "local_aggregation", "label_propagation", "deep_cluster")


def seconds(device, function, *arguments):
    clock = time.process_time if device.type == "cpu" else time.perf_counter
    torch.get_device_module(device).synchronize()
    began = clock()
    function(*arguments)
    torch.get_device_module(device).synchronize()
    return clock() - began


class Timed:
    """One objective, with the times of its steps and of its passes over a batch without gradients."""

    def __init__(self, name, task, batch):
        self.device, self.batch, self.steps, self.passes = task.ranks.device, batch, [], []
        self.objective = OBJECTIVES[name](task).to(self.device)
        self.stepper = Stepper(self.objective)
        self.start(0)  # the bank is filled, and libraries are loaded, once a run
        self.function = None

    def start(self, number):
        self.objective.on_epoch_start(Epoch(number, self.sweep, self.stepper.forget))
        self.objective.train()

    @torch.no_grad()
    def sweep(self, function):
        self.function = function
        width = 128 if hasattr(self.objective, "bank") else self.objective.model.backbone.width
        return F.normalize(torch.randn(len(self.objective.task.training), width, device=self.device))

    def step(self):
        self.stepper(self.batch, 1e-3)
        self.objective.after_step(self.batch, 1)

    @torch.no_grad()
    def look(self):
        self.objective.eval()
        with self.stepper.autocast():
            self.function(self.batch)
        self.objective.train()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--items", type=int, default=40_000)
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    plan = Plan(parse_assignments(arguments.set) | {"stages": [{"objective": name, "epochs": 1} for name in NAMES]})
    settings, items = plan.stages[NAMES.index("deep_cluster")], arguments.items
    device, dataset = pick_device(settings.device), ClipDataset(arguments.corpus)
    batch = next(iter(ClipStream(dataset, settings.batch_size, device=device, cache=False)))
    longer = copy.copy(dataset)
    longer.__class__ = type("Longer", (ClipDataset,), {"__len__": lambda _: items})
    classes = torch.arange(items) % 10

    timed = {}
    for name, own in zip(NAMES, plan.stages, strict=True):
        labels = Labels(hide(classes, getattr(own, "share", 1), 0), None)
        timed[name] = Timed(name, Task(own, longer, None, Ranks(device), 1000, labels), batch)
    starts = {name: seconds(device, one.start, settings.recluster_every) for name, one in timed.items()}
    sweeping = [one for one in timed.values() if one.function]
    for _ in range(WARM_UP_CALLS + 1 + arguments.steps):  # in turns, so that a busy machine slows all alike
        for one in timed.values():
            one.steps.append(seconds(device, one.step))
        for one in sweeping:
            one.passes.append(seconds(device, one.look))

    def epoch(times):
        return statistics.median(times[-arguments.steps :]) * items / settings.batch_size if times else 0.0

    print("| Objective | Epoch, s | Own work in steps, s | Clustering or densities, s | Feature pass, s | Own share |")
    print("|---|---|---|---|---|---|")
    bare = epoch(timed.pop("classification").steps)
    for name, one in timed.items():
        every = settings.recluster_every if name == "deep_cluster" else 1
        parts = epoch(one.steps) - bare, starts[name] / every, epoch(one.passes) / every
        total = bare + sum(parts)
        print(f"| `{name}` | {total:.1f} | {' | '.join(f'{part:z.1f}' for part in parts)} | {sum(parts) / total:.0%} |")


if __name__ == "__main__":
    main()
