"""One digest of the code and files that decide what a corpus holds. Clips made under two are never mixed."""

import hashlib
from functools import cache
from pathlib import Path

from simgen.config import Config

_SOURCES = ("trajectories/*.py", "shards/clip.py", "simgen/plan.py", "simgen/worker.py")  # simulators add their own


def check_environments(config: Config) -> str:
    """Refuse an environment that cannot be recorded here, and return the fingerprint."""
    digests = [environment.check(config.outputs) for environment in config.environments]
    return hashlib.sha256(" ".join([_code(), *digests]).encode()).hexdigest()[:16]


@cache
def _code() -> str:
    root = Path(__file__).parents[1]
    return "".join(path.read_text(encoding="utf-8") for pattern in _SOURCES for path in sorted(root.glob(pattern)))
