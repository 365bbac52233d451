"""What was evaluated, and on which clips."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from shards.dataset import ClipDataset
from shards.table import Columns
from train.evaluation.groups import find_column


@dataclass(frozen=True)
class Source:
    model: str = "A model"
    corpus: str = "a corpus"
    columns: Columns = field(default_factory=dict)
    """Every clip's key, labels, conditions and factors."""
    labels_are_drawn: bool = True

    @classmethod
    def of(cls, model: Any, dataset: ClipDataset) -> Self:
        """`model` is a network, or its name or path."""
        name = _short(model) if isinstance(model, str | os.PathLike) else cls.model
        corpus = ", ".join(map(_short, dataset.locations))
        return cls(name, corpus, dataset.columns(), not dataset.manifest.labels_are_measured)

    def column(self, key: str) -> str:
        """The name among `columns` that a user's key stands for."""
        return find_column(key, self.columns, self.labels_are_drawn)


def _short(location: str | os.PathLike[str]) -> str:
    """Without the user's folders, as a figure is shared. Every run has a best.safetensors, so that keeps its run's."""
    path = Path(location).absolute()
    return f"{path.parent.name}/{path.name}" if path.stem in ("best", "last") else path.name
