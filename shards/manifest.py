"""`manifest.json`: how a corpus was made, and the shards that it consists of."""

from collections import Counter
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError, computed_field

from shards.store import Store
from trajectories.camera import Camera
from trajectories.errors import InputError
from trajectories.settings import explain
from trajectories.simulator import CLASSES

VERSION = "0.1.0"
FORMAT = 1
MANIFEST = "manifest.json"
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
    def clips(self) -> int:
        return sum(shard.clips for shard in self.shards)

    @classmethod
    def read(cls, store: Store, *, unfinished_ok: bool = False) -> Self:
        try:
            with store.open(MANIFEST) as file:
                manifest = cls.model_validate_json(file.read().decode("utf-8-sig", "replace"))
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{store} is not a corpus: it has no {MANIFEST}. `simgen generate` makes one.") from None
        except ValidationError as error:
            raise InputError(f"The {MANIFEST} in {store} is not a corpus's manifest: {explain(error)}") from None
        if manifest.format != FORMAT:
            raise InputError(f"{store} has format {manifest.format}, and this simgen reads {FORMAT}. Upgrade simgen.")
        if not (manifest.complete or unfinished_ok):
            raise InputError(
                f"{store} is unfinished, with {manifest.clips:,} clips so far. Rerun the command that began it."
            )
        return manifest

    def write(self, store: Store) -> None:
        self.shards.sort(key=lambda shard: (SPLITS.index(shard.split), shard.name))
        with store.create(MANIFEST) as file:
            file.write(self.model_dump_json(indent=1).encode() + b"\n")
