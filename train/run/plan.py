"""From one flat table of keys to each stage's own settings. A key that no stage would use is refused."""

from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from pydantic import Field

from train.objectives import OBJECTIVES
from train.settings import TrainSettings
from trajectories.errors import InputError, suggest
from trajectories.settings import Settings, tidy

Table = Mapping[str, Any]
Kind = TypeVar("Kind", bound=Settings)

NEED_A_BANK = ("local_aggregation", "label_propagation")
SHARED_PER_STAGE = ("objective", "epochs", "learning_rate")  # the shared keys that a stage may set for itself
ALWAYS_RECORDED = {"backbone", "recipe", "seed", "batch_size", "schedule", "device", "precision", "compile", "workers"}
RECORDED_BY_0_1_0 = ALWAYS_RECORDED | {"stages", "head", "soft_bins", "temperature", "recluster_every", "divergence"}
"""Whatever the objective."""


class Outline(Settings):
    """The keys that say which stages there are."""

    stages: tuple[dict[str, Any], ...] = Field(
        (), max_length=100, description="A curriculum: tables with an objective, epochs and keys of their own"
    )
    warm_up: int | None = Field(
        None,
        ge=0,
        le=1_000_000,
        description="Epochs of instance recognition that local_aggregation and label_propagation begin with, "
        "counted in epochs. By default a tenth of those or 5, whichever is more, up to half",
    )


KEYS = [
    *dict.fromkeys(key for kind in OBJECTIVES.values() for key in kind.Settings.model_fields),
    *Outline.model_fields,
]


class Plan:
    """The settings of each stage of a run.

    `recorded` names the keys that a run wrote down, and that the user did not choose this time. Those are dropped if
    nothing uses them. By default they are the table's own `recorded_keys`.
    """

    def __init__(self, table: Table, recorded: Collection[str] | None = None) -> None:
        self.given = _tidied(table)
        self.recorded = recorded_keys(table) if recorded is None else recorded
        outline = _parse(Outline, self.given)
        self.shared = _parse(TrainSettings, self.given | {"objective": _objective(self.given)})
        self.curriculum = bool(outline.stages)
        if self.curriculum and (both := {"objective", "epochs", "warm_up"} & self.given.keys()):
            raise InputError(f"{min(both)} cannot be set beside stages, each of which has its own objective and epochs")
        self.warm_up = self._warm_up(outline.warm_up)
        self._entries = [*outline.stages] or self._implied_entries()
        self.stages = [self._stage(number) for number in range(len(self._entries))]
        self._skipped = [stage.unused() for stage in self.stages]
        self._refuse_unused()

    def skip(self, stage: int, reasons: Mapping[str, str]) -> None:
        """Note keys that a stage turns out not to use, as on this corpus. Refuses any that then has no use left."""
        self._skipped[stage] |= reasons
        self._refuse_unused()

    def used(self, stage: int) -> dict[str, Any]:
        """The values that a stage acts on."""
        return self.stages[stage].model_dump(mode="json", exclude=set(self._skipped[stage]))

    def table(self) -> dict[str, Any]:
        """As a run's folder keeps it. The warm-up is written out, so that it stays when `epochs` is raised."""
        table: dict[str, Any] = {"objective": self.shared.objective, "epochs": self.shared.epochs}
        table = {} if self.curriculum else table | {"warm_up": self.warm_up}
        entries = []
        for number, entry in enumerate(self._entries):
            used = self.used(number)
            table |= {key: value for key, value in used.items() if key not in entry}
            entries.append({key: used[key] for key in entry if used.get(key) is not None})
        table |= {"stages": entries} if self.curriculum else {}
        return {key: value for key, value in table.items() if value not in (None, [])}

    def dropped(self) -> list[str]:
        """A note on each recorded key that is dropped although somebody once chose its value."""
        recipe = {"recipe": self.shared.recipe, "backbone": self.shared.backbone, "init": self.shared.init}
        defaults: dict[str, Any] = {}
        for kind in OBJECTIVES.values():
            defaults |= kind.Settings.parse(recipe).model_dump(mode="json")
        return [
            f"{key} is left out of this run: {reason}."
            for key, reason in self._unused().items()
            if key not in defaults or self.given[key] != defaults[key]
        ]

    def _warm_up(self, asked: int | None) -> int | None:
        """The epochs of instance recognition before an objective that starts from a memory bank."""
        epochs = self.shared.epochs
        if self.shared.objective not in NEED_A_BANK:
            return None
        if asked is not None and asked >= epochs:
            raise InputError(f"warm_up ({asked}) is a part of epochs ({epochs}), so it must be less")
        return min(max(5, epochs // 10), epochs // 2) if asked is None else asked

    def _implied_entries(self) -> list[dict[str, Any]]:
        main = {"objective": self.shared.objective, "epochs": self.shared.epochs - (self.warm_up or 0)}
        return [{"objective": "instance_recognition", "epochs": self.warm_up}, main] if self.warm_up else [main]

    def _stage(self, number: int) -> TrainSettings:
        try:
            entry = self._entries[number] = _tidied(self._entries[number])
            if missing := {"objective", "epochs"} - entry.keys():
                raise InputError(f"{min(missing)}: this key is required")
            if shared := entry.keys() & {*TrainSettings.model_fields, *Outline.model_fields} - {*SHARED_PER_STAGE}:
                raise InputError(f"{min(shared)}: this key belongs to the whole run, so set it outside stages")
            entry["objective"] = _objective(entry)
            kind = OBJECTIVES[entry["objective"]].Settings
            _parse(kind, entry)
        except InputError as error:
            raise InputError(f"stages.{number}: {error}") from None
        return _parse(kind, self.given | entry)

    def _refuse_unused(self) -> None:
        for key, reason in self._unused().items():
            if key.partition(".")[0] not in self.recorded:
                raise InputError(f"{key} would be ignored: {reason}. Leave it out.")

    def _unused(self) -> dict[str, str]:
        unused = {}
        for key in self.given:
            takers = [number for number, entry in enumerate(self._entries) if key not in entry]
            if key not in ("objective", "epochs", *Outline.model_fields) and (reason := self._why_unused(key, takers)):
                unused[key] = reason
        if "warm_up" in self.given and self.warm_up is None:
            unused["warm_up"] = f"it is a setting of {_listed(NEED_A_BANK)}, and not of {self.shared.objective}"
        for number, entry in enumerate(self._entries):
            unused |= {f"stages.{number}.{key}": why for key in entry if (why := self._why_unused(key, [number]))}
        return unused

    def _why_unused(self, key: str, stages: list[int]) -> str | None:
        users = [name for name, kind in OBJECTIVES.items() if key in kind.Settings.model_fields]
        reasons = [self._skipped[number].get(key) for number in stages if self.stages[number].objective in users]
        if reasons:
            return reasons[0] if all(reasons) else None
        owners = {number for number, stage in enumerate(self.stages) if stage.objective in users}
        if owners and not any(key in self._entries[number] for number in stages):
            return "each stage that could use it has a value of its own"
        others = [self.stages[number].objective for number in stages]
        return f"it is a setting of {_listed(users)}, and not of {_listed(others, 'or')}"


def recorded_keys(table: Table) -> set[str]:
    """If a table is a run's `config.toml`, the keys that the run wrote. Those of 0.1.0 wrote every key."""
    keys = set(map(tidy, table))
    if keys >= RECORDED_BY_0_1_0:
        return keys
    return keys & Plan(table, keys).table().keys() if keys >= ALWAYS_RECORDED else set()


def _tidied(table: Table) -> dict[str, Any]:
    tidied = {tidy(key): value for key, value in table.items()}
    if len(tidied) < len(table):
        raise InputError(f"one key is given twice, in different spellings, among {', '.join(table)}")
    for key in tidied:
        if key not in KEYS:
            raise InputError(f"unknown key {key!r}. {suggest(str(key), KEYS)}")
    return {key: value for key, value in tidied.items() if value is not None}


def _objective(table: Table) -> str:
    name = tidy(str(table.get("objective", "self_motion")))
    if name not in OBJECTIVES:
        raise InputError(f"objective: there is no {name!r}. {suggest(name, OBJECTIVES)}")
    return name


def _parse(kind: type[Kind], table: Table) -> Kind:
    return kind.parse({key: value for key, value in table.items() if key in kind.model_fields})


def _listed(names: Collection[str], word: str = "and") -> str:
    *others, last = dict.fromkeys(names)
    return f"{', '.join(others)} {word} {last}" if others else last
