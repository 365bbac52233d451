"""What is known of AirSim's packaged maps. Each entry gives defaults for the keys of an `AirSimEnvironment`."""

from typing import Any

# Time of day is off everywhere: some maps ignore it, and in Blocks it has made shadows follow the camera.
MAPS: dict[str, dict[str, Any]] = {
    "AirSimNH": {"length": 300, "width": 300, "weather": True},
    "TrapCamera": {"length": 20, "width": 20, "collision": {"near": 0}},  # no path there is clear of branches
    "Blocks": {"length": 100, "width": 100},
    "LandscapeMountains": {"length": 2500, "width": 400, "bearing_deg": 45, "probe_height": 100, "sky_beyond": 5000},
}
