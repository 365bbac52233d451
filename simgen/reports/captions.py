"""A clip's labels, conditions and factors in a few words, for previews and reports."""

import math
import re
from collections.abc import Mapping
from typing import Any

from trajectories.labels import AT_REST


def motion(info: Mapping[str, Any]) -> dict[str, str]:
    """Angles are given as yaw and then pitch. At rest there is no heading."""
    yaw, pitch, yaw_rate, pitch_rate = (
        f"{math.degrees(info[name]):z.0f}" for name in ("heading_yaw", "heading_pitch", "yaw_rate", "pitch_rate")
    )
    words = {
        "heading yaw, pitch": f"{yaw}°, {pitch}°" if info["speed"] > AT_REST else "none",
        "yaw, pitch rate": f"{yaw_rate}, {pitch_rate}°/s",
        "speed": f"{info['speed'] if info['speed'] > AT_REST else 0:.3g} m/s",
    }
    return words | ({} if info.get("height") is None else {"height": f"{info['height']:.3g} m"})


def conditions(info: Mapping[str, Any]) -> str:
    """Without weather that there is none of."""
    return ", ".join(
        f"{name}\N{NO-BREAK SPACE}{value:.3g}" if isinstance(value, int | float) else str(value)
        for name, value in (info.get("conditions") or {}).items()
        if value or name == "hour"
    )


def factors(info: Mapping[str, Any]) -> list[str]:
    """Keys lose their table's name, where the rest says enough."""
    levels = (info.get("factors") or {}).items()
    return [f"{re.sub('^(motion|conditions|parameters)[.]', '', key)} = {level(value)}" for key, value in levels]


def level(value: Any) -> str:
    return f"{value:.7g}" if isinstance(value, float) else str(value)
