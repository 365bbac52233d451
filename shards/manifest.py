"""`manifest.json`: how a corpus was made, and the shards that it consists of."""

import json
import os
from collections import Counter
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, Field, ValidationError, computed_field, field_validator, model_validator

from shards.fields import OUTPUTS, Array, Codec, clip_arrays
from shards.store import Store
from trajectories.camera import Camera
from trajectories.errors import InputError
from trajectories.settings import explain
from trajectories.simulator import CLASSES

VERSION = "0.1.0"
FORMAT = 1
MANIFEST = "manifest.json"
MAX_BYTES = 2**28  # 100,000 shards take about 50 MB
SHARD_NAME = r"^(train|val|test)-[0-9]{6}\.tar$"  # so that a stranger's manifest can name nothing outside its corpus

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")


def shard_name(split: Split, number: int) -> str:
    return f"{split}-{number:06d}.tar"


class Shard(BaseModel):
    name: str = Field(pattern=SHARD_NAME)
    split: Split
    clips: int = Field(ge=1)
    bytes: int = Field(ge=0)
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    environments: dict[str, int] = {}
    """Clips, by environment."""
    rejections: dict[str, int] = {}
    """Places refused for a collision, by environment."""

    @model_validator(mode="after")
    def _check_split(self) -> Self:
        if not self.name.startswith(self.split):
            raise ValueError(f"{self.name} is listed in the split {self.split}")
        return self


class Manifest(BaseModel):
    format: int = FORMAT
    version: str = VERSION
    complete: bool = False
    config: dict[str, Any]
    """The resolved configuration. Every corpus has `camera` and `outputs` in it."""
    fingerprint: str = ""
    """A digest of the code and files that drew the frames."""
    classes: tuple[str, ...] = CLASSES
    shards: list[Shard] = []

    @field_validator("config")
    @classmethod
    def _check_config(cls, config: dict[str, Any]) -> dict[str, Any]:
        """The keys that readers rely on. The rest is only ever compared and shown."""
        outputs = config.get("outputs", [])
        if not (isinstance(outputs, list | tuple) and all(output in OUTPUTS for output in outputs)):
            raise ValueError(f"outputs should be a list of any of {', '.join(OUTPUTS)}")
        if config.get("codec", "png") not in get_args(Codec):
            raise ValueError(f"codec should be one of {', '.join(get_args(Codec))}")
        if not isinstance(config.get("clips", 0), int):
            raise ValueError("clips should be a whole number")
        Camera.parse(config.get("camera", {}))
        return config

    @field_validator("shards")
    @classmethod
    def _check_shards(cls, shards: list[Shard]) -> list[Shard]:
        for name, count in Counter(shard.name for shard in shards).most_common(1):
            if count > 1:
                raise ValueError(f"{name} is listed {count} times")
        return shards

    @computed_field  # type: ignore[prop-decorator]
    @property
    def rejections(self) -> dict[str, int]:
        total: Counter[str] = Counter()
        for shard in self.shards:
            total.update(shard.rejections)
        return dict(sorted(total.items()))

    @property
    def camera(self) -> Camera:
        return Camera.parse(self.config.get("camera", {}))

    @property
    def arrays(self) -> dict[str, Array]:
        """What each clip holds, beside its JSON."""
        return clip_arrays(self.camera, self.config.get("outputs", ()), self.config.get("codec", "png"))

    @property
    def clips(self) -> int:
        return sum(shard.clips for shard in self.shards)

    @property
    def wanted(self) -> int:
        """The clips that the whole corpus has."""
        return self.config.get("clips", self.clips)

    @property
    def finished(self) -> bool:
        return self.complete and self.clips == self.wanted

    @classmethod
    def read(cls, store: Store, *, unfinished_ok: bool = False) -> Self:
        table = _read_table(store)
        if isinstance(table, dict) and (found := table.get("format", FORMAT)) != FORMAT:
            raise InputError(f"{store} has format {found!r:.20}, and this simgen reads {FORMAT}. Upgrade simgen.")
        try:
            manifest = cls.model_validate(table)
        except ValidationError as error:
            raise InputError(f"The {MANIFEST} in {store} is not a corpus's manifest: {explain(error)}") from None
        if not (manifest.finished or unfinished_ok):
            raise InputError(
                f"{store} is unfinished, with {manifest.clips:,} clips so far. Rerun the command that began it."
            )
        return manifest

    def write(self, store: Store) -> None:
        self.shards.sort(key=lambda shard: (SPLITS.index(shard.split), shard.name))
        with store.create(MANIFEST) as file:
            file.write(self.model_dump_json(indent=1).encode() + b"\n")


def _read_table(store: Store) -> Any:
    try:
        with store.open(MANIFEST) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
            data = file.read(min(size, MAX_BYTES + 1))
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{store} is not a corpus: it has no {MANIFEST}. `simgen generate` makes one.") from None
    except OSError as error:
        raise InputError(f"Cannot read the {MANIFEST} in {store}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"The {MANIFEST} in {store} is not a corpus's manifest: it is over {MAX_BYTES >> 20} MB.")
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The {MANIFEST} in {store} is not a corpus's manifest: it is not JSON ({error}).") from None
