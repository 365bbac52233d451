"""What an instance must prove before anything is recorded. A failure is an `InputError`: no restart cures it."""

import json
from collections import Counter
from contextlib import suppress

import numpy as np

from trajectories.distributions import stream
from trajectories.errors import InputError
from unreal_envs.capture import Rig, WrongSize
from unreal_envs.protocol import FRONT, OPTICAL
from unreal_envs.rpc import CallRefused

LOCATIONS = 30  # to try for one with plain ground
FOV_TOLERANCE_DEG = 0.01

NO_GROUND = "has no ground below probe_height wherever it was sought. Check that, centre, length and width"
LAGS = "sends images that lag behind their poses. Raise captures_per_frame"
NOT_DEPTH = (
    "sends depth that is not distance in metres: it does not follow a change of height. AirSim 1.5 sends a grey copy "
    'of the scene, so use another release. Some builds do so unless instance.view_mode = "fpv". '
    "Or else probe_height starts below the ground"
)


def check_instance(rig: Rig) -> None:
    try:
        problem = _wrong_mode(rig) or _wrong_camera(rig) or _wrong_depth(rig)
    except WrongSize as error:
        problem = f"has the wrong image size: {error}"
    if problem:
        raise InputError(f"The AirSim of {rig.environment.label} {problem}.")


def _wrong_mode(rig: Rig) -> str | None:
    """Without the settings' text, a car or drone still shows: its cameras are not at the pose that is set."""
    with suppress(ValueError, AttributeError):
        mode = json.loads((rig.client.settings_text() or "").lstrip("\ufeff")).get("SimMode")
        if mode != "ComputerVision":
            return f'has SimMode {mode!r}. Set "SimMode": "ComputerVision" in its settings.json'
    return None


def _wrong_camera(rig: Rig) -> str | None:
    rig.frame(OPTICAL)  # checks both sizes, and the pose
    found, wanted = rig.client.scene_fov_deg(FRONT), rig.camera.fov_deg
    if not abs(found - wanted) <= FOV_TOLERANCE_DEG:
        return (
            f"has a field of view of {found:.5g} degrees, not {wanted:g}. Its settings.json needs that FOV_Degrees for "
            "ImageType 0 and 1 in CameraDefaults.CaptureSettings"
        )
    with suppress(CallRefused):  # no call reports depth's own field of view, but most builds let it be set
        rig.client.set_fov_deg(FRONT, wanted)
    rig.widen_probes()
    return None


def _wrong_depth(rig: Rig) -> str | None:
    """Moves up or down by a known step. The distance to the ground must change by as much, and at once."""
    rng, top = stream("depth check"), -rig.environment.probe_height
    problems: Counter[str] = Counter()
    for _ in range(LOCATIONS):
        location = rig.environment.draw_location(rng)
        *_, low = (rig.drop(location, top) for _ in range(3))
        if not np.isfinite(low):
            continue
        step = -max(1.0, low / 20) if low > 1.5 else 1.0  # down if there is room, as there may be a ceiling
        first, _, settled = (rig.drop(location, top - step) for _ in range(3))
        if not abs(settled - low - step) <= abs(step) / 10:
            problems[NOT_DEPTH] += 1
        elif not abs(first - settled) <= abs(step) / 10:
            problems[LAGS] += 1
        else:
            return None
    return LAGS if problems[LAGS] else NOT_DEPTH if problems else NO_GROUND
