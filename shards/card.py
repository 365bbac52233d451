"""The dataset card: a corpus's own README."""

import hashlib
import json
import logging
from string import Template

from shards.manifest import SPLITS, Manifest
from shards.store import Store

log = logging.getLogger(__name__)

CARD = "README.md"
_SEAL = b"\n<!-- simgen keeps this card up to date until you edit it: "

_PAGE = Template("""\
# Self-motion corpus

$clips clips of $frames frames, ${width}x$height pixels, at $fps frames a second, with a horizontal field of view of
$fov degrees. Written by simgen $version in format $format, as plain WebDataset tars. `manifest.json` has each shard's
checksum.

| Split | Clips | Shards |
|---|---|---|
$splits

## Each clip

| Member | Content |
|---|---|
$members

In the JSON, `heading_yaw` and `heading_pitch` (rad) give the direction of travel in the camera's own frame in the
middle of the clip: (cos p sin y, -sin p, cos p cos y). `yaw_rate` and `pitch_rate` are in rad/s, `speed` in m/s and
`height` in m. Positive yaw is to the right and positive pitch is up. `poses` are camera-to-world 4x4 matrices. World
axes are north, east, down, in metres; camera axes are x right, y down, z forward; pixel centres are at whole numbers.

## Configuration

$config

The task and its default distributions are from Mineault, Bakhtiari, Richards and Pack, "Your head is there to move you
around: goal-driven models of the primate dorsal pathway", NeurIPS 2021.
""")

_OUTPUTS = {
    "depth": "| `KEY.depth.npy` | T x H x W float32: planar depth in metres at the pixel centre. Sky is +inf |",
    "flow": "| `KEY.flow.npy` | (T-1) x H x W x 2 float32: (dx, dy) in pixels from frame k to k+1 |",
    "segmentation": "| `KEY.segmentation.png` | Class ids, stacked top to bottom. The manifest names the classes |",
}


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


def _sealed(text: bytes) -> bytes:
    return text + _SEAL + hashlib.sha256(text).hexdigest()[:16].encode() + b" -->\n"


def _card(manifest: Manifest) -> str:
    camera, codec = manifest.camera, manifest.config.get("codec", "png")
    layout = "T x H x W x 3 uint8" if codec == "npy" else "The T frames stacked top to bottom, (T*H) x W"
    members = [
        f"| `KEY.rgb.{codec}` | {layout}, RGB |",
        "| `KEY.json` | The labels, `fps`, `intrinsics`, `poses`, `environment` and `conditions` |",
        *(_OUTPUTS[output] for output in manifest.config.get("outputs", ())),
    ]
    counts = {split: [shard.clips for shard in manifest.shards if shard.split == split] for split in SPLITS}
    return _PAGE.substitute(
        clips=f"{manifest.clips:,}",
        frames=camera.frames,
        width=camera.width,
        height=camera.height,
        fps=f"{camera.fps:g}",
        fov=f"{camera.fov_deg:g}",
        version=manifest.version,
        format=manifest.format,
        splits="\n".join(f"| {split} | {sum(clips):,} | {len(clips)} |" for split, clips in counts.items()),
        members="\n".join(members),
        # indented, not fenced, so that no name that a user chose can end the block
        config="\n".join(f"    {key}: {json.dumps(value)}" for key, value in manifest.config.items()),
    )
