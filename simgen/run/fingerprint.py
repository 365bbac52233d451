"""One digest of the code and files that decide what a corpus holds. Clips made under two are never mixed."""

import hashlib
from functools import cache
from pathlib import Path

from simgen.config.corpus import Config

_SOURCES = (
    "trajectories/*.py",
    "shards/clip.py",
    "simgen/run/plan.py",
    "simgen/run/worker.py",
)


def check_environments(config: Config) -> str:
    """Refuse an environment that cannot be recorded here, and return the fingerprint."""
    digests = [environment.check(config.outputs) for environment in config.environments]
    return hashlib.sha256(" ".join([_code(), *digests]).encode()).hexdigest()[:16]


@cache
def _code() -> str:
    root = Path(__file__).parents[2]
    return "".join(path.read_text(encoding="utf-8") for pattern in _SOURCES for path in sorted(root.glob(pattern)))
