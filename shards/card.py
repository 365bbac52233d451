"""The dataset card: a corpus's own README."""

import hashlib
import json
import logging
import re
from string import Template
from typing import Any

from shards.fields import ENTRIES, VELOCITIES, Array
from shards.manifest import SPLITS, Manifest
from shards.store import Store
from trajectories.camera import Camera

log = logging.getLogger(__name__)

CARD = "README.md"
_SEAL = b"\n<!-- simgen keeps this card up to date until you edit it: "

_MEASURED = """

**The labels of this corpus were not drawn.** They follow from the path, the gaze and the scene, and are measured
between the frames just before and just after the middle. The configuration below does not give their
distributions, but `simgen inspect` shows them."""
_PROJECTIONS = {
    "pinhole": "",
    "fisheye": (
        " The projection is an equidistant fisheye, whose circle is as wide as the image. Outside it, frames are black,"
        " depth and flow are NaN, and the class is 255."
    ),
    "equirectangular": (
        " The projection is equirectangular: columns run from -180 degrees at the left edge to 180 at the right, and"
        " rows from straight up to straight down. Flow across the edge takes the short way."
    ),
}

_PAGE = Template("""\
# Self-motion corpus

$clips clips of $frames frames, ${width}x$height pixels, at $fps frames a second, with a horizontal field of view of
$fov degrees.$optics
Written by simgen $version in format $format, as plain WebDataset tars. `manifest.json` has each shard's
checksum. `index.parquet` has a row for each clip, with its labels and conditions.

| Split | Clips | Shards |
|---|---|---|
$splits

## Each clip

| Member | Array | Meaning |
|---|---|---|
$members

`KEY.json` has these entries. The labels describe the middle of the clip.$measured

| Entry | Unit | Meaning |
|---|---|---|
$entries

simgen's `ClipDataset` also derives these from the poses, if asked.

| Array | Unit | Meaning |
|---|---|---|
$velocities

For a heading of yaw y and pitch p, the direction of travel in the camera's own frame is (cos p sin y, -sin p,
cos p cos y). World axes are north, east, down, in metres; camera axes are x right, y down, z forward; pixel centres are
at whole numbers.

## Configuration

$config

The task and its default distributions are from Mineault, Bakhtiari, Richards and Pack, "Your head is there to move you
around: goal-driven models of the primate dorsal pathway", NeurIPS 2021.
""")


def write_card(store: Store, manifest: Manifest) -> None:
    """Write the card, sealed with a digest, unless the one that is there has been edited since it was sealed."""
    if CARD in store.sizes():
        with store.open(CARD) as file:
            found = file.read()
        if found != _sealed(found.rpartition(_SEAL)[0]):
            log.info("%s in %s has been edited, so it is left as it is. Its counts may be out of date.", CARD, store)
            return
    with store.create(CARD) as file:
        file.write(_sealed(_card(manifest).encode()))


def clips_on_card(store: Store) -> int | None:
    """The size of the corpus when the card was written, unless that has been edited out."""
    with store.open(CARD) as file:
        found = re.search(rb"^    clips: (\d{1,12})\s*$", file.read(), re.MULTILINE)
    return int(found[1]) if found else None


def _sealed(text: bytes) -> bytes:
    return text + _SEAL + hashlib.sha256(text).hexdigest()[:16].encode() + b" -->\n"


def _entry_rows(entries: dict[str, tuple[str, str]]) -> str:
    return "\n".join(f"| `{name}` | {unit} | {meaning} |" for name, (unit, meaning) in entries.items())


def _member_row(array: Array) -> str:
    stacked = "" if array.field.codec.startswith("npy") else ", with the frames stacked top to bottom in one image"
    layout = f"{' x '.join(map(str, array.shape))} {array.field.dtype}{stacked}"
    return f"| `KEY.{array.member}` | {layout} | {array.field.meaning} |"


def _optics(camera: Camera) -> str:
    eyes = f" Each clip has the eyes {', '.join(camera.eye_names)}. Its labels and `poses` are the head's."
    lens = f" Each clip draws its own, from {camera.min_fov_deg or 0:g} degrees up: see `camera` and `intrinsics`."
    effects = f" Each clip's `camera` gives its {', '.join(camera.effects)}."
    notes = (lens, camera.min_fov_deg), (eyes, camera.eyes), (effects, camera.effects)
    return _PROJECTIONS[camera.projection] + "".join(note for note, wanted in notes if wanted)


def _features(manifest: Manifest) -> str:
    """Front matter for Hugging Face `datasets`, if clips can differ in their entries.

    Without it, that takes the entries of the first five clips for those of all, and drops or fails on any others.
    """
    factors = manifest.config.get("factors") or {}
    if not (factors.keys() & {"motion.path", "motion.gaze"} or any(shard.movers for shard in manifest.shards)):
        return ""
    features = [{"name": "json", "dtype": "json"}, *map(_feature, manifest.arrays.values())]
    features += [{"name": name, "dtype": "string"} for name in ("__key__", "__url__")]
    return "---\ndataset_info:\n  features:\n" + "".join(f"  - {json.dumps(one)}\n" for one in features) + "---\n\n"


def _feature(array: Array) -> dict[str, Any]:
    if not array.field.codec.startswith("npy"):
        return {"name": array.member, "dtype": "image"}
    nested: Any = array.field.dtype
    for _ in array.shape:
        nested = {"list": nested}
    return {"name": array.member, **nested}


def _card(manifest: Manifest) -> str:
    camera = manifest.camera
    counts = {split: [shard.clips for shard in manifest.shards if shard.split == split] for split in SPLITS}
    return _features(manifest) + _PAGE.substitute(
        clips=f"{manifest.clips:,}",
        frames=camera.frames,
        width=camera.width,
        height=camera.height,
        fps=f"{camera.fps:g}",
        fov=f"{camera.fov_deg:g}",
        optics=_optics(camera),
        version=manifest.version,
        format=manifest.format,
        splits="\n".join(f"| {split} | {sum(clips):,} | {len(clips)} |" for split, clips in counts.items()),
        members="\n".join(map(_member_row, manifest.arrays.values())),
        measured=_MEASURED * manifest.labels_are_measured,
        entries=_entry_rows(ENTRIES),
        velocities=_entry_rows(VELOCITIES),
        # indented, not fenced, so that no name that a user chose can end the block
        config="\n".join(f"    {key}: {json.dumps(value)}" for key, value in manifest.config.items()),
    )
