"""Digests of what cannot be checked by drawing clips again, and of what spares that check."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

from simgen.config.corpus import Config

MAPS = "maps:"  # 0.1.0's fingerprints lack it: they were digests of source text


def check_environments(config: Config) -> str:
    """Refuse an environment that cannot be recorded here. Returns the digest of the maps, or "" if there are none."""
    digests = " ".join(environment.check(config.outputs) for environment in config.environments)
    return MAPS + hashlib.sha256(digests.encode()).hexdigest()[:16] if digests.strip() else ""


@cache
def installation() -> str:
    """A digest of the source and the libraries that make clips. Two machines with the same one draw alike."""
    root = Path(__file__).parents[2]
    digest = hashlib.sha256(" ".join(map(version, ("numba", "numpy", "scipy", "mapbox-earcut", "pillow"))).encode())
    for package in ("simgen", "shards", "trajectories", "unreal_envs"):
        for path in sorted((root / package).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()
