"""A run's folder: its configuration, its corpus's identity, metrics, weights and the point to resume from."""

import json
import tomllib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import tomli_w
from pydantic import BaseModel
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

import dorsalnet
from dorsalnet import custom, weights
from shards.splits import Dataset
from shards.store import Location, Store
from train.run.origin import INIT, Origin
from train.run.plan import SHARED_PER_STAGE, Plan, recorded_keys
from train.settings import ADJUSTABLE
from trajectories.errors import InputError
from trajectories.settings import tidy

CONFIG, CORPUS, METRICS, LABELLED = "config.toml", "corpus.json", "metrics.jsonl", "labelled.txt"
CHECKPOINT, LAST = "checkpoint.safetensors", "last.safetensors"


class State(BaseModel):
    """How far a run has come."""

    step: int = 0
    stage: int = 0
    """The one that the checkpoint's tensors belong to."""
    clips: int = 0
    seconds: float = 0.0
    best_loss: float | None = None
    metrics_bytes: int = 0
    """The length of the metrics file. Later lines are of steps that will be taken again."""


class RunFolder:
    def __init__(self, location: Location) -> None:
        self.store = Store(location)
        self.folder = self.store.folder
        self._board: SummaryWriter | None = None

    def origin(self, table: Mapping[str, Any]) -> Origin:
        return Origin(table, self.folder, resuming=(self.folder / CHECKPOINT).exists())

    def plan(self, origin: Origin, recorded: Collection[str] | None = None) -> Plan:
        """A new run's plan, or that of the run that is here, with any changes that a run allows."""
        names, table = self.store.sizes(), origin.table
        recorded = recorded_keys(table) if recorded is None else recorded
        if names and CORPUS not in names:
            raise InputError(f"{self.store} is not empty and is not a run (it holds {min(names)!r}). Use a new folder.")
        if CHECKPOINT not in names:
            if LAST in names:
                raise InputError(f"{self.store} has trained weights but no {CHECKPOINT} to resume. Use a new folder.")
            implied = {key: value for key, value in origin.implied().items() if key not in map(tidy, table)}
            return Plan(implied | table, {*recorded, *implied})
        stored = self._read(CONFIG, tomllib.loads)
        before, given = Plan(stored, stored.keys()), {tidy(key): value for key, value in table.items()}
        if given.get("stages"):
            stored = {key: value for key, value in stored.items() if key not in ("objective", "epochs", "warm_up")}
        repeated = {key for key, value in stored.items() if given.get(key, value) == value}
        repeated |= set(recorded)
        now = Plan({key: value for key, value in stored.items() if key not in given} | dict(table), repeated)
        for key, was, value in _differences(before, now):
            raise InputError(
                f"{self.store} holds a run with {key} = {json.dumps(was)}, not {json.dumps(value)}. "
                f"Use a new folder. Only these may change in a run: {', '.join(ADJUSTABLE)}, the last "
                "stage's epochs, and stages added after it."
            )
        return now

    def resume(self, dataset: Dataset) -> tuple[State, dict[str, Tensor]]:
        """The last checkpoint, which must be of this corpus, or else the start."""
        file = self.folder / CHECKPOINT
        if not file.exists():
            return State(), {}
        before, now = self._read(CORPUS, json.loads), _identity(dataset)
        restored = now.get("restored") and before.get("config") == now["config"]  # its first checksums are lost
        if before.get("sha256") != now["sha256"] and not restored:
            raise InputError(
                f"{self.store} was trained on other clips than {dataset.store} now holds ({before.get('location')}, "
                f"with {before.get('clips')} clips). Give that corpus, or use a new folder."
            )
        try:
            with safetensors.safe_open(file, "pt") as opened:
                return State.model_validate_json(opened.metadata()["state"]), safetensors.torch.load(file.read_bytes())
        except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{file} is damaged: {error}. Restore it, or use a new folder.") from None

    def bins(self) -> dict[str, dorsalnet.Bins] | None:
        """Those of the latest weights, if they have a head."""
        spec = weights.read(self.folder / LAST)[0] if (self.folder / LAST).exists() else None
        return spec.bins if spec and spec.head else None

    def begin(
        self, plan: Plan, dataset: Dataset, state: State, labelled: list[bytes], init: dorsalnet.Model | None
    ) -> None:
        """Record what is being trained, and forget the metrics of steps after the checkpoint."""
        self._write(CORPUS, json.dumps(_identity(dataset), indent=1).encode())
        self._write(CONFIG, tomli_w.dumps(plan.table()).encode())
        if init:
            dorsalnet.save(init, self.folder / INIT)
        if labelled:
            self._write(LABELLED, b"\n".join(labelled) + b"\n")
        with (self.folder / METRICS).open("ab") as file:
            file.truncate(min(state.metrics_bytes, file.tell()))
        self._board = SummaryWriter(self.folder / "tensorboard", purge_step=state.step + 1)

    def record(self, state: State, epoch: float, metrics: dict[str, float]) -> None:
        assert self._board
        line = {"step": state.step, "epoch": round(epoch, 4), "clips": state.clips, "seconds": round(state.seconds, 2)}
        with (self.folder / METRICS).open("ab") as file:
            file.write(json.dumps(line | metrics).encode() + b"\n")
            state.metrics_bytes = file.tell()
        for name, value in metrics.items():
            self._board.add_scalar(name, value, state.step)

    def checkpoint(self, state: State, tensors: dict[str, Tensor]) -> None:
        self._write(CHECKPOINT, weights.serialise(tensors, {"state": state.model_dump_json()}))

    def close(self) -> None:
        if self._board:
            self._board.close()

    def _write(self, name: str, data: bytes) -> None:
        with self.store.create(name) as file:
            file.write(data)

    def _read(self, name: str, parse: Any) -> dict[str, Any]:
        try:
            return parse((self.folder / name).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {name} in {self.store}: {error}. Restore it, or use a new folder.") from None


def _identity(dataset: Dataset) -> dict[str, Any]:
    return {"location": str(dataset.store)} | dataset.identity()


def _differences(before: Plan, now: Plan) -> Iterator[tuple[str, Any, Any]]:
    """Each key that would change what a run has done so far, with its old and new values."""
    if not now.curriculum:
        for key in ("objective", "warm_up"):
            if (was := before.table().get(key)) != now.table().get(key):
                yield key, was, now.table().get(key)
    if len(now.stages) < len(before.stages):
        yield "stages", [stage.objective for stage in before.stages], [stage.objective for stage in now.stages]
    for number, stage in enumerate(now.stages[: len(before.stages)]):
        values, free = stage.model_dump(mode="json"), set(ADJUSTABLE)
        if number < len(before.stages) - 1:
            free.remove("epochs")
        if custom.is_custom(stage.backbone) and Path(stage.backbone).name == Path(before.shared.backbone).name:
            free.add("backbone")  # its file has moved
        for key, was in before.used(number).items():
            if key not in free and values.get(key) != was:
                own = now.curriculum and key in SHARED_PER_STAGE
                yield f"stages.{number}.{key}" if own else key, was, values.get(key)
