"""A split of a corpus as a stock `webdataset` pipeline."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import webdataset

from shards.fields import JSON, check_outputs
from shards.manifest import Manifest, parse_split
from shards.reader import ClipReader
from shards.store import Location, Store
from trajectories.errors import InputError


def clip_pipeline(
    corpus: Location, split: str = "train", outputs: Iterable[str] = (), *, shardshuffle: bool = False
) -> webdataset.FluidWrapper:
    """Samples of `__key__`, `json`, `rgb` and any `outputs`, decoded to NumPy arrays. Add stages as to a `WebDataset`.

    Shards are dealt out to ranks and then to a loader's workers. With `shardshuffle`, each reads its own in a new order
    on every pass. Damage raises `DamagedShard` before the clip is given.
    """
    store, split = Store(corpus), parse_split(split)
    manifest = Manifest.read(store)
    if not (shards := [shard for shard in manifest.shards if shard.split == split]):
        raise InputError(f"{store} has no {split} clips. Generate it with more clips.")
    check_outputs(outputs := list(outputs))
    names = list(manifest.chosen_arrays(store, outputs))
    reader = ClipReader(store, manifest, shards)
    reader.check_computable(names)
    listed = webdataset.SimpleShardList([shard.name for shard in shards])
    pipeline = webdataset.FluidWrapper(listed).compose(webdataset.split_by_node, webdataset.split_by_worker)
    if shardshuffle:
        pipeline = pipeline.shuffle(len(shards), initial=len(shards))
    return pipeline.compose(partial(_samples, reader, names))


def _samples(reader: ClipReader, names: list[str], shards: Iterable[dict[str, str]]) -> Iterator[dict[str, Any]]:
    indices = {shard.name: at for at, shard in enumerate(reader.shards)}
    for shard in shards:
        for clip in reader.read_through(indices[shard["url"]], names):
            yield {"__key__": clip.key, "__url__": f"{reader.store}/{shard['url']}", JSON: clip.info} | clip.arrays
