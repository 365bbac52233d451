"""The training loop."""

import logging
import math
import signal
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

import dorsalnet
from dorsalnet.weights import BEST
from shards.dataset import Batch, Corpora
from shards.store import Location
from shards.stream import ClipStream
from train.hardware import Ranks, borrowed, join_ranks, pick_device, seed_generators
from train.objectives.base import Epoch, Objective
from train.progress import Watcher
from train.run.curriculum import labelled_keys, make_stages, open_splits
from train.run.folder import LAST, RunFolder, State
from train.run.memory import check_memory, explaining_memory
from train.run.optimiser import learning_rate
from train.run.plan import Plan
from train.run.step import Stepper
from trajectories.distributions import stream
from trajectories.errors import InputError, RunError

log = logging.getLogger(__name__)

POLL_STEPS = 10  # between looks at the clock and for a signal
RECORD_STEPS = 50
CHECKPOINT_SECONDS = 60.0


def train(
    corpus: Corpora,
    run: Location,
    settings: Mapping[str, Any] | None = None,
    watch: Watcher | None = None,
    *,
    recorded: Collection[str] | None = None,
) -> State:
    """Train on a corpus or a list of them, or resume the run that is in the folder `run`.

    `settings` has the keys of `simgen train`. One that nothing would use is refused, unless it is among `recorded`:
    the keys that were taken from another run's `config.toml`.

    Ctrl-C and SIGTERM save the run and raise `KeyboardInterrupt`. Under `torchrun`, or in a process group of the
    caller's, every process calls this with the same arguments.
    """
    folder = RunFolder(run)
    origin = folder.origin(settings or {})
    plan = folder.plan(origin, recorded)
    device = pick_device(plan.shared.device)
    with borrowed(device), join_ranks(device) as ranks, ExitStack() as stack:
        # After this exchange everyone has looked at the folder, so the first rank may write to it.
        if not ranks.agree(str((f"{corpus} {run}", plan.table() | {"cache": None, "workers": None}))):
            raise InputError("The processes of a group train one run, so each needs the same corpus, run and settings.")
        if ranks.rank == 0:
            stack.enter_context(folder.store.locked())
            stack.enter_context(closing(folder))
        with explaining_memory(), torch.enable_grad():
            trainer = Trainer(corpus, folder, plan, ranks, origin.open(plan.shared))
            trainer.run(watch if ranks.rank == 0 else None)
        return trainer.state


class Trainer:
    def __init__(
        self, corpus: Corpora, folder: RunFolder, plan: Plan, ranks: Ranks, init: dorsalnet.Model | None = None
    ) -> None:
        settings = plan.shared
        self.folder, self.settings, self.ranks = folder, settings, ranks
        training, validation = open_splits(corpus, plan)
        self.state, tensors = folder.resume(training)
        options: dict[str, Any] = {"device": ranks.device, "cache": settings.cache, "workers": settings.workers}
        self.batches = ClipStream(training, settings.batch_size, seed=settings.seed, **options)
        if validation and len(validation) < ranks.count:  # too few to share out
            options |= {"rank": 0, "ranks": 1}
        # With two clips for each rank in a full batch, none is left without a clip to score.
        size = max(settings.batch_size * (4 if ranks.device.type == "cuda" else 1), 2 * ranks.count)
        self.held_out = ClipStream(validation, size, shuffle=False, **options) if validation else None
        resumed = {self.state.stage: folder.bins()}
        self.stages = make_stages(plan, training, validation, ranks, len(self.batches), init, resumed)
        self.epochs = sum(stage.epochs for stage in plan.stages)
        self.steps, self.clips = self.epochs * len(self.batches), self.epochs * len(training)
        self.batches.epoch, self.batches.step = divmod(self.state.step, len(self.batches))
        if self.state.step > self.stages[self.state.stage].steps.stop:
            done = math.ceil(self.state.step / len(self.batches))
            raise InputError(f"{folder.store} has reached epoch {done}. Ask for at least as many, or use a new folder.")

        self._enter_stage()
        if tensors:
            self.stepper.load_state_dict(tensors)
        if ranks.device.type == "cpu" and self.state.step < self.steps:
            (sample,) = self.batches.fetch([np.arange(2)])
            for stage in self.stages[self.state.stage :]:
                check_memory(
                    stage.objective,
                    sample,
                    min(settings.batch_size, len(training)) // ranks.count,
                    self.stepper.autocast(),
                )
        if ranks.anyone(self.state.step == 0) and ranks.anyone(self.state.step > 0):
            raise InputError(f"Not every machine sees the checkpoint in {folder.store}. Use a folder that they share.")
        self.losses = torch.zeros(2, device=ranks.device)  # their sum and count, since the last record
        self.note, self.validated = "", False
        if ranks.rank == 0:
            for note in plan.dropped():
                log.warning("%s", note)
            folder.begin(plan, training, self.state, labelled_keys(self.stages, training), init)
            if tensors:  # in case the run was killed between its checkpoint and this file
                dorsalnet.save(self.objective.model, folder.folder / LAST)
            self._announce()

    def run(self, watch: Watcher | None) -> None:
        state, batches, ranks = self.state, self.batches, self.ranks
        self.began = time.monotonic() - state.seconds
        saved = time.monotonic()
        with _signals_deferred() as signalled:
            while state.step < self.steps:
                if batches.step == 0:
                    self._start_epoch()
                self.objective.train()
                steps, rng = self.stage.steps, stream(self.settings.seed, "arrange", batches.epoch, ranks.rank)
                for batch in batches.follow(self.objective.arrange(batches.order(batches.epoch), rng)):
                    self._seed("step")
                    rate = learning_rate(self.objective.settings, state.step - steps.start, len(steps))
                    self.losses[0] += self.stepper(batch, rate)
                    self.losses[1] += 1
                    state.step, state.clips = state.step + 1, batches.clips_done
                    self.objective.after_step(batch, state.step - steps.start)
                    ended = batches.step == 0
                    if ended or state.step % RECORD_STEPS == 0:
                        self._record(rate, validate=ended)
                    if ended or state.step % POLL_STEPS == 0:
                        stop = ranks.anyone(signalled.is_set()) and state.step < self.steps
                        if ended or stop or time.monotonic() - saved > CHECKPOINT_SECONDS:
                            self._save()
                            saved = time.monotonic()
                        if watch:
                            watch(state.clips, self.clips, self.note)
                        if stop:
                            raise KeyboardInterrupt

    def _enter_stage(self) -> None:
        self.stage = self.stages[self.state.stage]
        self.objective = self.stage.objective.to(self.ranks.device)
        self.stepper = Stepper(self.objective)

    def _start_epoch(self) -> None:
        if self.state.step == self.stage.steps.stop:
            previous = self.objective
            self.state.stage, self.state.best_loss = self.state.stage + 1, None
            self._enter_stage()
            self.objective.inherit(previous)
            previous.cpu()
        self._seed("epoch")
        self.ranks.follow_first(self.objective.buffers())  # each rank has kept its own batch-norm statistics
        number = self.batches.epoch - self.stage.first_epoch
        self.objective.on_epoch_start(Epoch(number, self._sweep, self.stepper.forget))
        self.ranks.follow_first(self.objective.state_dict().values())

    @torch.no_grad()
    def _sweep(self, function: Callable[[Batch], Tensor]) -> Tensor:
        self.objective.train(self.state.step == 0)  # a new network has no statistics to evaluate with
        order = self.batches.order(self.batches.epoch)
        with self.stepper.autocast():
            found = [(batch["index"], function(batch)) for batch in self.batches.fetch(order)]
        indices, rows = zip(*found, strict=True)
        return self.ranks.gather(torch.cat(rows).float())[self.ranks.gather(torch.cat(indices)).argsort()]

    def _seed(self, purpose: str) -> None:
        """Random numbers depend on the step alone, so a resumed run draws the same ones."""
        seed = stream(self.settings.seed, purpose, self.state.step, self.ranks.rank).integers(2**63)
        seed_generators(int(seed), self.ranks.device)

    def _record(self, rate: float, *, validate: bool) -> None:
        metrics = {"learning_rate": rate, "train_loss": (self.losses[0] / self.losses[1]).item()}
        self.losses.zero_()
        metrics |= {name: gauge.item() for name, gauge in self.objective.gauges().items()}
        if validate:
            metrics |= self._validate()
        self._check_finite(all(map(math.isfinite, metrics.values())))
        epoch = self.state.step / len(self.batches)
        self.note = f"epoch {math.ceil(epoch)}/{self.epochs}, loss {metrics['train_loss']:.3f}"
        if len(self.stages) > 1:
            self.note = f"{self.objective.settings.objective}, {self.note}"
        self.state.seconds = time.monotonic() - self.began
        score = metrics.get("val_loss", metrics["train_loss"])
        best = validate and ("val_loss" not in metrics or self.state.best_loss is None or score < self.state.best_loss)
        if validate:
            self.validated = "val_loss" in metrics
        if best:
            self.state.best_loss = score
        if self.validated and self.state.best_loss is not None:
            self.note += f", best validation loss {self.state.best_loss:.3f}"
        if self.ranks.rank == 0:
            self.folder.record(self.state, epoch, metrics)
            if best:
                dorsalnet.save(self.objective.model, self.folder.folder / BEST)

    @torch.no_grad()
    def _validate(self) -> dict[str, float]:
        if not self.held_out or type(self.objective).validate is Objective.validate:
            return {}
        self.ranks.follow_first(self.objective.buffers())  # each rank has kept its own batch-norm statistics
        self.objective.eval()
        sums: dict[str, Any] = defaultdict(int)
        counts: Counter[str] = Counter()
        for batch in self.held_out:
            with self.stepper.autocast():
                for name, scores in self.objective.validate(batch).items():
                    sums[name] += scores.sum()
                    counts[name] += len(scores)
        totals = self.ranks.total(torch.stack(list(sums.values())))
        sizes = self.ranks.total(torch.tensor(list(counts.values()), device=totals.device))
        return {
            f"val_{name}": (total / size).item() for name, total, size in zip(sums, totals, sizes, strict=True) if size
        }

    def _save(self) -> None:
        if self.ranks.rank == 0:
            self._check_finite(
                bool(torch.cat([p.detach().flatten() for p in self.stepper.parameters]).isfinite().all())
            )
            self.state.seconds = time.monotonic() - self.began
            self.folder.checkpoint(self.state, self.stepper.state_dict())
            dorsalnet.save(self.objective.model, self.folder.folder / LAST)

    def _check_finite(self, finite: bool) -> None:
        if not finite:
            raise RunError(f"Training diverged by step {self.state.step:,}. Start again with a lower learning_rate.")

    def _announce(self) -> None:
        if self.state.step == self.steps:
            log.info("%s is finished. To train it further, raise epochs.", self.folder.store)
            return
        kept = self.batches.cache_device
        log.info(
            "%s on %s%s in %s%s. Clips are %s.",
            f"Resuming at step {self.state.step:,}" if self.state.step else "Training",
            self.ranks.device.type,
            f" x {self.ranks.count}" if self.ranks.count > 1 else "",
            "bfloat16" if self.stepper.bfloat16 else "float32",
            ", compiled (the first step is slow)" if self.stepper.compiled else "",
            f"decoded once and kept in {'GPU ' if kept.type == 'cuda' else ''}memory" if kept else "streamed",
        )


@contextmanager
def _signals_deferred() -> Iterator[threading.Event]:
    """Turns Ctrl-C and SIGTERM into an event, so that a step is never cut in two. A second Ctrl-C acts at once."""
    signalled = threading.Event()

    def handle(number: int, _frame: object) -> None:
        if signalled.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        signalled.set()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    # A handler that Python did not install could not be put back.
    before = {number: signal.signal(number, handle) for number in numbers if signal.getsignal(number) is not None}
    try:
        yield signalled
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
