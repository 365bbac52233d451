"""A corpus's configuration."""

import math
from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, SerializeAsAny, field_validator, model_validator

from shards.fields import FIELDS, Codec, check_outputs, clip_bytes
from shards.manifest import Split
from shards.store import Location
from simgen.config.embedded import EmbeddedEnvironment
from simgen.config.environments import read_environment
from simgen.config.factors import Cell, Factors, check_motion_is_used, cross, read_factors
from simgen.config.near import fit_collision, near_under_ceiling, with_near
from simgen.config.overrides import airsim_keys, overlay, read_toml
from simgen.movers.settings import check_keys_are_used
from simgen.worlds.catalog import PythonFile
from trajectories.camera import Camera
from trajectories.conditions import SEASONS
from trajectories.motion import BUILT_IN_PATHS, MotionSettings
from trajectories.settings import Settings, tidy
from trajectories.simulator import Environment, Output

MAX_SHARDS = 100_000
MAX_JPEG_ROWS = 65_500
SHARED_BY_ENVIRONMENTS = ("conditions", "parameters", "collision", "movers")

PAPER_MIX: list[Any] = [
    *(
        {"name": f"neighborhood-{season}", "world": "neighborhood", "weight": 3, "conditions": {"season": season}}
        for season in SEASONS
    ),
    {"world": "forest", "weight": 5},
]


class Splits(Settings):
    val: float = Field(0.1, ge=0, le=1, description="Share of the clips")
    test: float = Field(0.1, ge=0, le=1, description="Share of the clips. The rest are for training")

    @model_validator(mode="after")
    def _check_sum(self) -> Self:
        if Fraction(str(self.val)) + Fraction(str(self.test)) > 1:
            raise ValueError(f"val and test are shares of the corpus, but add up to {self.val + self.test:g}")
        return self

    @property
    def shares(self) -> dict[str, float]:
        train = 1 - Fraction(str(self.val)) - Fraction(str(self.test))
        return {"train": float(train), "val": self.val, "test": self.test}

    def counts(self, clips: int) -> dict[Split, int]:
        """Clips by split. No count ever falls as `clips` grows, so any corpus can be extended."""
        val_share, test_share = Fraction(str(self.val)), Fraction(str(self.test))
        test = round(clips * test_share)
        val = round((clips - test) * val_share / (1 - test_share)) if val_share else 0
        return {"train": clips - test - val, "val": val, "test": test}


class Config(Settings):
    """A whole configuration, checked and with every default filled in. `load_config` makes one."""

    clips: int = Field(
        39_645,
        ge=1,
        le=100_000_000,
        description="In all splits together, in up to 100,000 shards. Raising it extends a corpus",
    )
    seed: int = Field(0, ge=0, lt=2**32, description="Another seed gives other motions and other worlds")
    shard_size: int = Field(256, ge=1, le=100_000, description="Clips in a shard")
    codec: Codec = Field(
        "png", description="png and npy are lossless. jpg has quality 95, and up to 65,500 rows a clip"
    )
    outputs: tuple[Output, ...] = Field(
        (), description="Ground truth: depth, flow, segmentation, instances or occlusion"
    )
    compress: bool = Field(False, description="Store depth and flow as .npy.gz, which is lossless")
    device: Literal["cpu", "cuda"] = Field("cpu", description="What renders the embedded worlds: cpu or cuda")
    splits: Splits = Splits()
    camera: Camera = Camera()
    motion: Annotated[MotionSettings, BeforeValidator(MotionSettings.shared)] = MotionSettings()
    environments: list[Annotated[SerializeAsAny[Environment], BeforeValidator(read_environment)]] = Field(
        PAPER_MIX, min_length=1, max_length=1000
    )
    factors: Annotated[Factors, BeforeValidator(read_factors)] = Field(
        {}, description='Keys whose values are crossed at each location, such as { "motion.speed" = [1, 2] }'
    )

    _cells: list[Cell] = PrivateAttr()

    @property
    def cells(self) -> list[Cell]:
        """The clips of one block. Without factors, a block is one clip."""
        return self._cells

    @field_validator("outputs", mode="before")
    @classmethod
    def _tidy_outputs(cls, outputs: Any) -> Any:
        words = outputs.split(",") if isinstance(outputs, str) else outputs
        return sorted({tidy(str(word)) for word in words}) if isinstance(words, list | tuple) else outputs

    @field_validator("outputs")
    @classmethod
    def _check_outputs(cls, outputs: tuple[Output, ...]) -> tuple[Output, ...]:
        check_outputs(outputs)
        return outputs

    @field_validator("environments")
    @classmethod
    def _name_environments(cls, environments: list[Environment]) -> list[Environment]:
        """Give each a name of its own, since that is all that tells a clip's reader where it came from."""
        seen: Counter[str] = Counter()
        named = []
        for environment in environments:
            seen[environment.label] += 1
            repeat = "" if environment.name or seen[environment.label] == 1 else f"-{seen[environment.label]}"
            named.append(environment.model_copy(update={"name": environment.label + repeat}))
        name, count = Counter(environment.name for environment in named).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{count} of them have the name {name!r}. Give each its own.")
        return named

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.clips > self.shard_size * MAX_SHARDS:
            raise ValueError(f"{self.clips:,} clips would make over {MAX_SHARDS:,} shards. Raise shard_size.")
        if self.codec == "jpg" and self.camera.frames * self.camera.height > MAX_JPEG_ROWS:
            raise ValueError(f'A JPEG holds {MAX_JPEG_ROWS:,} rows (frames x height) at most. Use codec = "png".')
        if self.compress and not {"depth", "flow"} & set(self.outputs):
            raise ValueError("compress is for depth and flow, and outputs has neither. Add one, or leave compress out.")
        self._check_camera()
        cells = cross(self.factors, self.motion, self.environments)
        check_motion_is_used(self.motion, cells)
        nears = [
            near_under_ceiling((cell.motion, cell.environments[number]) for cell in cells)
            for number in range(len(self.environments))
        ]
        if walks := [cell.motion for cell in cells if cell.motion.path == "walk"]:
            vars(self).update(environments=[fit_collision(one, walks, self.camera) for one in self.environments])
            cells = cross(self.factors, self.motion, self.environments)
        if any(nears):
            vars(self).update(environments=list(map(with_near, self.environments, nears)))
            cells = cross(self.factors, self.motion, self.environments)
        if self.camera.frames < 2 and not all(cell.motion.labels_are_drawn for cell in cells):
            raise ValueError("This motion's labels are measured between frames, so camera.frames must be 2 or more.")
        for number, environment in enumerate(self.environments):
            _check_movers(environment, [(cell.motion, cell.environments[number]) for cell in cells])
        for name in self.outputs:
            if self.camera.frames <= (fewer := FIELDS[name].fewer_frames):
                raise ValueError(f'The output "{name}" needs camera.frames to be {fewer + 1} or more.')
        fitted = {id(one): one for one in (self.motion, *(cell.motion for cell in cells))}
        fitted = {key: one.for_corpus(self.splits.shares, self.camera.times) for key, one in fitted.items()}
        self._cells = [cell._replace(motion=fitted[id(cell.motion)]) for cell in cells]
        vars(self).update(motion=fitted[id(self.motion)], clips=math.ceil(self.clips / len(cells)) * len(cells))
        return self

    def _check_camera(self) -> None:
        camera = self.camera
        camera.check_effects(camera.frames, self.outputs)
        keys = [*camera.effects, *["min_fov_deg"] * bool(camera.min_fov_deg)]
        if keys and any(environment.simulator != "embedded" for environment in self.environments):
            raise ValueError(f"camera.{keys[0]} works only in embedded worlds. Leave it out.")
        if camera.min_fov_deg and self.device != "cpu":
            raise ValueError('A lens for each clip, as camera.min_fov_deg asks for, needs device = "cpu".')

    def clip_bytes(self) -> int:
        """About how much room one clip takes in a shard."""
        return clip_bytes(self.camera, self.outputs, self.codec, self.compress)


def _check_movers(environment: Environment, cells: list[tuple[MotionSettings, Any]]) -> None:
    pursuing = [varied for motion, varied in cells if motion.gaze == "pursue"]
    if not isinstance(environment, EmbeddedEnvironment):
        if pursuing:
            raise ValueError(f'motion.gaze = "pursue" follows a mover, and AirSim draws none in {environment.name!r}.')
        return
    check_keys_are_used([varied.movers for _, varied in cells])
    for one in pursuing:
        if round(one.movers.count.least) < 1 and (one.draws_movers or not isinstance(one.source, PythonFile)):
            raise ValueError('motion.gaze = "pursue" follows a mover, so movers.count must always be 1 or more.')


ConfigSource = Config | Mapping[str, Any] | Location | None


def load_config(
    source: ConfigSource = None,
    *,
    clips: int | None = None,
    seed: int | None = None,
    world: Location | None = None,
    device: str | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Config:
    """The configuration in a TOML file or a table, with options laid over it.

    `world` replaces the environments by that one world. In `overrides`, a dotted key that starts with `conditions`,
    `parameters`, `collision` or `movers` is set in every environment, and one that starts with `instance` in those
    of AirSim.
    """
    if isinstance(source, Config):
        source = source.model_dump(mode="json")
    table = dict(source) if isinstance(source, Mapping) else _read_file(source)
    if not any(tidy(key) == "environments" for key in table):
        table["environments"] = PAPER_MIX
    environments = None if world is None else [{"world": str(world)}]
    options = {"clips": clips, "seed": seed, "device": device, "environments": environments}
    values = {key: value for key, value in options.items() if value is not None}
    table = overlay(table, values)
    for key, value in (overrides or {}).items():
        if tidy(key.split(".")[0]) == "instance":
            table = overlay(table, dict.fromkeys(airsim_keys(table, key), value))
            continue
        shared = tidy(key.split(".")[0]) in SHARED_BY_ENVIRONMENTS
        table = overlay(table, {f"environments.{key}" if shared else key: value})
    return Config.parse(table)


def _read_file(path: Location | None) -> dict[str, Any]:
    """A file's table, with the paths in it taken from the file's own folder."""
    table = read_toml(path)
    _anchor(table, Path(path or ".").absolute().parent)
    return table


def _anchor(node: Any, folder: Path) -> None:
    for key, value in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        if str(tidy(key)).rpartition(".")[2] == "path" and isinstance(value, list):  # a factor's values
            levels = [{"path": level} for level in value]
            _anchor(levels, folder)
            node[key] = [level["path"] for level in levels]
        elif not isinstance(value, str):
            _anchor(value if tidy(key) != "parameters" else None, folder)
        elif _names_a_file(tidy(key), value.strip()):
            node[key] = str(folder / Path(value.strip()).expanduser())


def _names_a_file(key: str, value: str) -> bool:
    if key == "path":
        return tidy(value) not in ("", *BUILT_IN_PATHS)
    return bool(Path(value).suffix if key == "world" else key in ("script", "logs", "model") and value)
