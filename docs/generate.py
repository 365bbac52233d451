"""Writes the reference pages that come from the code: python docs/generate.py"""

import inspect
import json
import pkgutil
import re
from collections import defaultdict
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

import simgen
from dorsalnet.analyses import ProbeSettings
from shards.fields import ENTRIES, FIELDS, VELOCITIES
from simgen.cli import app
from simgen.config.corpus import Splits
from simgen.config.embedded import EmbeddedEnvironment
from simgen.config.template import PRESETS
from simgen.footage.importing import ClipCamera, ImportSettings
from simgen.movers.settings import MoverSettings
from simgen.worlds.catalog import BUILT_IN, find_world
from simgen.worlds.parameters import Parameters
from simgen.worlds.scenes.assembly import SceneParameters
from train.objectives import OBJECTIVES
from train.run.plan import Outline
from train.settings import PAPER, TrainSettings
from trajectories.camera import Camera, Eye
from trajectories.collision import Collision
from trajectories.conditions import Conditions
from trajectories.distributions import Allowed, Distribution
from trajectories.motion import MotionSettings
from trajectories.recordings.settings import RecordingSettings
from trajectories.simulator import Environment
from unreal_envs import AirSimEnvironment
from unreal_envs.settings import InstanceSettings

PUBLIC = {
    "simgen": " ".join(simgen.__all__),
    "simgen.worlds": "World Model Mesh Material Texture Terrain box sheet panel quads tube blob hollow waves sprinkle",
    "shards.dataset": "ClipDataset",
    "shards.stream": "ClipStream",
    "shards.pipeline": "clip_pipeline",
    "dorsalnet": "load save Model Spec Estimate Lens lesion",
    "dorsalnet.analyses": "open_model Tapped probe save_features Recordings open_recordings align compare Alignment",
    "dorsalnet.behaviour": "i2n",
    "train.loop": "train",
    "train.evaluation": "evaluate",
    "train.linear_probe": "linear_probe",
    "train.class_probe": "class_probe consistency",
    "trajectories.flow": "flow_from_depth occlusion_mask split_flow RigidMotions",
    "trajectories.recordings": "read_recording",
    "trajectories.rotations": "gaze_rotations",
    "simgen.serve": "open_server",
    "unreal_envs": "airsim_settings",
}
METHODS = {
    "Scene": "render frames is_clear ground raycast draw_spot",
    "World": "add place stand_on add_mover",
    "Mesh": "of moved turned tinted",
    "Terrain": "mesh scatter surface",
    "ClipDataset": "column info",
    "ClipStream": "set_epoch state_dict load_state_dict",
    "Model": "predict estimate estimate_along layers forward logits for_lens classify pooled switch_convention",
    "Recordings": "from_movie from_trials from_images",
    "Alignment": "normalised against",
    "RigidMotions": "of",
}


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def toml(value):
    if isinstance(value, Distribution):
        return toml(value.to_toml())
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml(one)}" for key, one in value.items()) + " }"
    return json.dumps(value)


def constraints(kind):
    """A type, and all the types and annotations within it."""
    yield kind
    for part in (kind.annotation, *kind.metadata) if isinstance(kind, FieldInfo) else get_args(kind):
        yield from constraints(part)


def allowed(field):
    bounds = {}
    for part in constraints(field):
        if get_origin(part) is Literal:
            return ", ".join(get_args(part))
        for name in {"ge", "gt", "le", "lt"} & set(dir(part)):
            bounds[name] = f"{getattr(part, name):,f}".rstrip("0").rstrip(".")
        if isinstance(part, Allowed):
            return f"{part.words} (drawn)"
    if bounds.keys() == {"ge", "le"}:
        return f"{bounds['ge']} to {bounds['le']}"
    words = {"ge": "from", "gt": "above", "le": "up to", "lt": "below"}
    return ", ".join(f"{word} {bounds[name]}" for name, word in words.items() if name in bounds)


def key_row(key, field):
    assert field.description, f"{key} has no description"
    default = "" if field.is_required() or field.default in (None, "", (), {}) else f"`{toml(field.default)}`"
    return [f"`{key}`", default, allowed(field), field.description]


def keys(title, *kinds, without=()):
    """Tables within a table have their own sections."""
    fields = {key: field for kind in kinds for key, field in kind.model_fields.items() if key not in without}
    rows = [key_row(key, field) for key, field in fields.items() if not isinstance(field.default, BaseModel)]
    return f"{title}\n\n" + table(["Key", "Default", "Values", "Meaning"], rows)


def objectives_keys():
    users = defaultdict(list)
    for name, objective in OBJECTIVES.items():
        for key, field in objective.Settings.model_fields.items():
            if key not in TrainSettings.model_fields:
                users[tuple(key_row(key, field))].append(name)
    rows = [[*row, ", ".join(names)] for row, names in users.items()]
    return table(["Key", "Default", "Values", "Meaning", "Objectives"], rows)


def first_comment(preset):
    paragraph = re.match(r"(?:# .*\n)+", preset.read_text(encoding="utf-8"))[0]
    return " ".join(line.removeprefix("# ") for line in paragraph.splitlines())


def keys_page():
    yield "# Keys"
    yield "[Configuration](configuration.md) says how to set them. A key marked (drawn) also takes a distribution."
    yield keys("## Corpus", simgen.Config, without=["environments"])
    yield keys("### `splits`", Splits)
    yield keys("## `camera`", Camera)
    yield keys("### `camera.eyes`", Eye)
    yield keys("## `motion`", MotionSettings)
    yield keys("### `motion.recording`", RecordingSettings)
    yield keys("## `environments`", EmbeddedEnvironment)
    yield keys("### `conditions`", Conditions)
    yield keys("### `collision`", Collision)
    yield keys("### `movers`", MoverSettings)
    yield keys("## `parameters`\n\nEvery world takes these, which leave depth and flow as they are.", Parameters)
    for world in BUILT_IN:
        yield keys(f"### `{world}`", find_world(world).parameters, without=Parameters.model_fields)
    yield keys("### Scene files", SceneParameters, without=Parameters.model_fields)
    yield keys("## AirSim", AirSimEnvironment, without=Environment.model_fields)
    yield keys("### `instance`\n\nThese are not stored in the corpus, so they may change.", InstanceSettings)
    yield "## Presets\n\n`simgen init FILE --preset NAME` writes one."
    yield table(["Name", "Corpus"], [[f"`{one.stem}`", first_comment(one)] for one in sorted(PRESETS.glob("*.toml"))])
    yield keys("## Importing footage", ImportSettings)
    yield keys("### The clips' `camera`", ClipCamera)
    yield keys("## Training", TrainSettings, Outline)
    yield '`recipe = "paper"` stands for ' + ", ".join(f"`{key} = {toml(one)}`" for key, one in PAPER.items()) + "."
    yield "### Each objective's own"
    yield objectives_keys()
    yield keys("## Probing", ProbeSettings)


def commands_page():
    yield "# Commands"
    for name, command in sorted(typer.main.get_command(app).commands.items()):
        shown = [one for one in command.params if not getattr(one, "hidden", False)]
        arguments = [one.metavar for one in shown if one.param_type_name == "argument"]
        yield f"## {name}\n\n`simgen {' '.join([name, *arguments])}`"
        yield re.sub(r"(?<=For example: )(.*)", r"`\1`", command.help)
        rows = []
        for one in shown:
            words = [one.opts[0], one.metavar] if one.param_type_name == "option" else [one.metavar]
            default = "" if one.default is None or one.default is False else f" [default: {one.default}]"
            rows.append([f"`{' '.join(filter(None, words))}`", f"{one.help}{default}"])
        yield table(["Argument", "Meaning"], rows)


def signature(thing):
    """Without annotations, which differ between versions of Python."""
    if inspect.isclass(thing) and issubclass(thing, Exception | simgen.Config):
        return ""
    found = inspect.signature(thing)
    parameters = [one.replace(annotation=one.empty) for one in found.parameters.values() if one.name != "self"]
    text = str(found.replace(parameters=parameters, return_annotation=found.empty))
    return re.sub(r"=(<factory>|<function.*?at \w+>|[A-Z]\w+\(.*?\)+)(?=, |\)$)", "=...", text)


def python_page():
    yield "# Python"
    yield "`dorsalnet`, `train`, and the readers in `shards` need the `[train]` extra."
    for module, names in PUBLIC.items():
        yield f"## {module}"
        for name in names.split():
            thing = pkgutil.resolve_name(f"{module}.{name}")
            assert thing.__doc__ and not thing.__doc__.startswith(f"{name}("), f"{name} has no docstring"
            yield f"### {name}\n\n`{module}.{name}{signature(thing)}`\n\n{inspect.cleandoc(thing.__doc__)}"
            for method in METHODS.get(name, "").split():
                if function := getattr(thing, method, None):  # a world's Model is not a network
                    yield f"**`.{method}{signature(function)}`** {inspect.cleandoc(function.__doc__)}"


def clip_page():
    yield "# A clip's fields"
    yield "A clip has T frames of H x W pixels. [Format](format.md) says how it is stored."
    rows = []
    for name, field in FIELDS.items():
        shape = " x ".join(["(T-1)" if field.fewer_frames else "T", "H", "W", *map(str, field.channels)])
        rows.append([f"`KEY.{name}.{field.codec}`", f"{field.dtype}, {shape}", field.meaning])
    yield table(["Member", "Array", "Meaning"], rows)
    for title, entries in ("`KEY.json`", ENTRIES), ("Derived by readers", VELOCITIES):
        yield f"## {title}"
        yield table(["Entry", "Unit", "Meaning"], [[f"`{name}`", *about] for name, about in entries.items()])


def pages():
    """Each page's text, by its path."""
    note = "<!-- Written by docs/generate.py from the code. Change the code, and run it again. -->"
    makers = {"keys": keys_page, "commands": commands_page, "python": python_page, "clip": clip_page}
    folder = Path(__file__).parent / "reference"
    return {folder / f"{name}.md": "\n\n".join([*make(), note]) + "\n" for name, make in makers.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
