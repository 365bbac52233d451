"""Self-motion video corpora from simulated worlds.

Each public name is imported when it is first used, so that importing this package, as every command does, is quick.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Config": "simgen.config.corpus",
    "InputError": "trajectories.errors",
    "RunError": "trajectories.errors",
    "Scene": "simgen.scene",
    "clips": "simgen.run.clip_maker",
    "export_corpus": "shards.hdf5",
    "export_videos": "simgen.stimuli",
    "generate": "simgen.run.generation",
    "import_corpus": "shards.hdf5",
    "import_footage": "simgen.footage.importing",
    "init": "simgen.config.template",
    "inspect": "simgen.reports.inspection",
    "load_config": "simgen.config.corpus",
    "ommatidia": "trajectories.ommatidia",
    "predict": "simgen.footage.predicting",
    "preview": "simgen.reports.contact_sheet",
    "render_video": "simgen.film",
    "verify": "shards.verify",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'simgen' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
