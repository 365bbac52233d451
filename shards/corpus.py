"""Beginning, continuing and finishing a corpus, without ever harming what is at the destination."""

import json
import logging
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from shards.card import CARD, write_card
from shards.manifest import MANIFEST, SHARD_NAME, Manifest, Shard
from shards.store import Store
from shards.verify import intact
from trajectories.errors import InputError, RunError

log = logging.getLogger(__name__)

SAVING_SHARE = 0.02  # the most of its time that a run spends saving the manifest, which grows with the corpus


class CorpusWriter:
    """The manifest of a corpus that is being written."""

    def __init__(self, store: Store, manifest: Manifest) -> None:
        self.store, self.manifest = store, manifest
        self.kept = {shard.name for shard in manifest.shards}
        """The shards that an earlier run left and that need no rewriting."""
        self._save_after = 0.0

    def add(self, shard: Shard) -> None:
        self.manifest.shards.append(shard)
        if (start := time.monotonic()) >= self._save_after:
            self.manifest.write(self.store)
            self._save_after = start + (time.monotonic() - start) / SAVING_SHARE


@contextmanager
def writing_corpus(
    store: Store, config: Mapping[str, Any], plan: Mapping[str, int], clip_bytes: int, fingerprint: str = ""
) -> Iterator[CorpusWriter]:
    """Open a destination for the shards in `plan` (clips by shard name). It is complete when the block ends.

    A corpus that is already there must have the same `config`, but for a smaller `clips`. Anything else is refused
    before a byte changes. `clip_bytes` is an estimate, to be held against the free space.
    """
    manifest = Manifest(config=json.loads(json.dumps(config)), fingerprint=fingerprint)
    _earlier(store, manifest)  # so that a refusal does not even take the lock
    with store.locked():
        found = store.sizes()
        if earlier := _earlier(store, manifest):
            _keep(store, earlier, manifest, plan)
        _check_space(store, (sum(plan.values()) - manifest.clips) * clip_bytes)
        writer = CorpusWriter(store, manifest)
        try:
            if work := len(manifest.shards) < len(plan):
                manifest.write(store)
            yield writer
            _check_written(writer, plan)
        except BaseException:
            with suppress(OSError, InputError, RunError):  # a full disk, say: the last manifest saved is true too
                _abandon(writer, earlier, found)
            raise
        manifest.complete = True
        if work or manifest != earlier or CARD not in found:
            write_card(store, manifest)
            manifest.write(store)


def _keep(store: Store, earlier: Manifest, manifest: Manifest, plan: Mapping[str, int]) -> None:
    """Take over the earlier shards that are planned and unharmed."""
    planned = [shard for shard in earlier.shards if plan.get(shard.name) == shard.clips]
    if len(planned) == len(plan) or earlier.fingerprint == manifest.fingerprint:  # or it is refused whatever they hold
        log.info("Checking the %s shards that %s holds.", f"{len(planned):,}", store)
        manifest.shards = intact(store, planned)
    if len(manifest.shards) == len(plan):
        manifest.version, manifest.fingerprint = earlier.version, earlier.fingerprint
    elif earlier.fingerprint != manifest.fingerprint:
        raise InputError(
            f"{store} was begun with code or scene files that draw differently from these (simgen "
            f"{earlier.version} then, {manifest.version} now). Continue it with those, or use a new folder."
        )
    elif harmed := len(planned) - len(manifest.shards):
        log.warning("Missing or damaged shards, which will be made again: %s.", f"{harmed:,}")


def _check_written(writer: CorpusWriter, plan: Mapping[str, int]) -> None:
    """A corpus is called complete only if the destination itself shows every shard."""
    sizes = writer.store.sizes()
    there = {shard.name for shard in writer.manifest.shards if sizes.get(shard.name) == shard.bytes}
    if lost := plan.keys() - there - (writer.kept & sizes.keys()):
        raise RunError(f"{min(lost)} was removed from {writer.store}, or changed, during the run. Rerun the command.")


def _abandon(writer: CorpusWriter, earlier: Manifest | None, found: Mapping[str, int]) -> None:
    """Record the shards that were made. If none was, put things back, so that the next try may differ."""
    store = writer.store
    made = any(found.get(name) != size for name, size in store.sizes().items() if re.fullmatch(SHARD_NAME, name))
    replaceable = [shard for shard in earlier.shards if shard.name not in writer.kept] if earlier else []
    if made or intact(store, replaceable) != replaceable:
        writer.manifest.write(store)
    elif earlier:
        earlier.write(store)
    else:
        store.remove(MANIFEST)


def _earlier(store: Store, wanted: Manifest) -> Manifest | None:
    """The manifest of the corpus at the destination, if there is one and `wanted` may continue it."""
    names = store.sizes()
    if not names:
        return None
    if MANIFEST not in names:
        raise InputError(
            f"{store} is not empty and is not a corpus: it holds {min(names)!r} and no {MANIFEST}. Use a new folder."
        )
    earlier = Manifest.read(store, unfinished_ok=True)
    if names.keys() == {MANIFEST} and "fingerprint" in earlier.model_fields_set and not earlier.shards:
        return None  # a run that was killed before it made anything binds nobody
    before, now = earlier.config, wanted.config
    if changes := list(_differences(before | {"clips": 0}, now | {"clips": 0})):
        raise InputError(
            f"{store} holds a corpus with other settings: {'; '.join(changes[:6])}. Use its settings, or a new folder."
        )
    if now.get("clips", 0) < before.get("clips", 0):
        raise InputError(
            f"{store} holds a corpus with clips = {before['clips']}, and a corpus cannot shrink to {now['clips']}. "
            "Ask for at least as many, or use a new folder."
        )
    return earlier


def _differences(there: Any, here: Any, key: str = "") -> Iterator[str]:
    if isinstance(there, list) and isinstance(here, list) and all(isinstance(one, dict) for one in there + here):
        if len(there) != len(here):
            yield f"{key} has {len(there)} entries there and {len(here)} here"
            return
        there, here = dict(enumerate(there)), dict(enumerate(here))
    if isinstance(there, dict) and isinstance(here, dict) and (not key or there.keys() == here.keys()):
        for part in there | here:
            yield from _differences(there.get(part), here.get(part), f"{key}.{part}" if key else part)
    elif there != here:
        yield f"{key} is {json.dumps(there):.120} there and {json.dumps(here):.120} here"


def _check_space(store: Store, needed: int) -> None:
    if needed > (free := store.free_bytes()):
        raise InputError(
            f"Too little disk space: {store} needs about {needed / 1e9:,.2f} GB more and {free / 1e9:,.2f} GB is free. "
            "Ask for fewer clips or outputs, or use another disk."
        )
