"""Beginning, resuming, repairing and extending a corpus, without ever harming what is at the destination.

A finished corpus stays finished throughout. An extension keeps its own list of shards in a second manifest, and writes
the longer version of each split's last shard under a staging name. One write of the manifest then makes it the corpus.
"""

import json
import logging
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

from shards.card import CARD, clips_on_card, write_card
from shards.index import write_index
from shards.manifest import EXTENSION, LOST, MANIFEST, SHARD_NAME, STAGED, Manifest, Shard, differences
from shards.store import Store
from shards.verify import intact
from trajectories.errors import InputError, RunError

log = logging.getLogger(__name__)

SAVING_SHARE = 0.02  # the most of its time that a run spends saving the manifest, which grows with the corpus


class Maker:
    """What makes a corpus's clips, as far as going on with an earlier corpus depends on it."""

    fingerprint = ""

    def update(self, config: dict[str, Any]) -> dict[str, Any]:
        """An earlier corpus's configuration, as it would be written today."""
        return config

    def check(self, store: Store, earlier: Manifest, kept: list[Shard]) -> None:
        """Raise `InputError` if new clips would not belong with those in the kept shards."""


class CorpusWriter:
    """The manifest of a corpus that is being written."""

    def __init__(
        self, store: Store, manifest: Manifest, plan: Mapping[str, int], finished: Manifest | None = None
    ) -> None:
        self.store, self.manifest, self.finished, self._plan = store, manifest, finished, plan
        self.kept = {shard.final_name for shard in manifest.shards}
        """The shards that an earlier run left and that need no rewriting."""
        self.first_sha256: dict[str, str] = {}
        """For each shard that is being repaired, the checksum that it was first made with."""
        self._earlier = {shard.name: shard for shard in finished.shards} if finished else {}
        self.staged = {name for name, shard in self._earlier.items() if plan.get(name) != shard.clips}
        self._save_after = 0.0

    def add(self, shard: Shard) -> None:
        if self.first_sha256.get(shard.name, shard.sha256) != shard.sha256:
            shard = shard.model_copy(update={"first_sha256": self.first_sha256[shard.name]})
        if shard.name in self.staged:
            shard = shard.model_copy(update={"name": shard.name + STAGED})
        self.manifest.shards.append(shard)
        if self.finished and self._earlier.get(shard.name, shard) != shard:  # at once: readers are looking for it
            self.finished.shards = [shard if one.name == shard.name else one for one in self.finished.shards]
            self.finished.write(self.store)
        if (start := time.monotonic()) >= self._save_after:
            self.save()
            self._save_after = start + (time.monotonic() - start) / SAVING_SHARE

    def save(self) -> None:
        if not self.finished:
            self.manifest.write(self.store)
        elif self.manifest.wanted > self.finished.wanted:
            self.manifest.write(self.store, EXTENSION)

    def file_names(self) -> set[str]:
        """Of every shard that is in use or planned."""
        return {*self._plan, *self._earlier, *(name + STAGED for name in self.staged)}


@contextmanager
def writing_corpus(
    store: Store, config: Mapping[str, Any], plan: Mapping[str, int], clip_bytes: int, maker: Maker | None = None
) -> Iterator[CorpusWriter]:
    """Open a destination for the shards in `plan` (clips by shard name). It is complete when the block ends.

    A corpus that is already there must have the same `config`, but for `clips`, and pass the maker's check. Anything
    else is refused before a clip changes. `clip_bytes` is an estimate, to be held against the free space.
    """
    maker = maker or Maker()
    manifest = Manifest(config=json.loads(json.dumps(config)), fingerprint=maker.fingerprint)
    _earlier(store, manifest, maker)  # so that a refusal does not even take the lock
    with store.locked():
        earlier = _earlier(store, manifest, maker)
        writer = _take_over(store, earlier, manifest, plan, maker) if earlier else CorpusWriter(store, manifest, plan)
        found = store.sizes()
        extending = EXTENSION in found or (earlier is not None and earlier.wanted > manifest.wanted)
        surplus = _shard_files(found) - writer.file_names() if extending else set()
        _check_space(store, (sum(plan.values()) - manifest.clips) * clip_bytes - sum(map(found.__getitem__, surplus)))
        if surplus:
            log.warning("Removing %s shards of an unfinished extension to more clips.", f"{len(surplus):,}")
        for name in surplus:
            store.remove(name)
        try:
            if work := len(manifest.shards) < len(plan):
                writer.save()
            with store.diverting({name: name + STAGED for name in writer.staged}):
                yield writer
            _check_written(writer, plan)
        except BaseException:
            with suppress(OSError, InputError, RunError):  # a full disk, say: the last manifest saved is true too
                _abandon(writer, earlier, found)
            raise
        manifest.complete = True
        manifest.sort()
        if changed := work or manifest != earlier:
            manifest.write(store)
            _unstage(store, manifest)
        if changed or extending or CARD not in found:
            write_card(store, manifest)
        _tidy(store)
        write_index(store, manifest)


def _take_over(
    store: Store, earlier: Manifest, manifest: Manifest, plan: Mapping[str, int], maker: Maker
) -> CorpusWriter:
    """Keep the earlier shards that are planned and unharmed, if the maker still makes their like."""
    if earlier.finished:
        _unstage(store, earlier)
    extension = _extension(store) if earlier.finished else None
    listed = [*(extension.shards if extension else ()), *earlier.shards]
    planned = {shard.final_name: shard for shard in listed if plan.get(shard.final_name) == shard.clips}
    log.info("Checking the %s shards that %s holds.", f"{len(planned):,}", store)
    manifest.shards = intact(store, list(planned.values()))
    outgrown = [shard for shard in earlier.shards if shard.name not in planned and shard.name in plan]
    if len(manifest.shards) < len(plan) or manifest.wanted > earlier.wanted:
        maker.check(store, earlier, manifest.shards + intact(store, outgrown))
    if harmed := len(planned) - len(manifest.shards):
        log.warning("Missing or damaged shards, which will be made again: %s.", f"{harmed:,}")

    writer = CorpusWriter(store, manifest, plan, earlier if earlier.finished else None)
    same_size = manifest.wanted == _finished_size(store, earlier, manifest.wanted)
    if same_size:  # it is the corpus that it was, and training runs know it by these
        manifest.config = earlier.config | ({"clips": manifest.wanted} if "clips" in earlier.config else {})
        manifest.version, manifest.fingerprint, manifest.classes = earlier.version, earlier.fingerprint, earlier.classes
    if manifest.shards:  # or nothing shows that the repaired shards hold the same clips
        writer.first_sha256 = dict.fromkeys(plan if same_size else (), LOST)
        if earlier.finished or same_size:
            same = (shard for shard in earlier.shards if plan.get(shard.name) == shard.clips)
            writer.first_sha256 |= {shard.name: shard.first_sha256 or shard.sha256 for shard in same}
    return writer


def _extension(store: Store) -> Manifest | None:
    with suppress(InputError):  # without its list, an extension's shards are only made again
        return Manifest.read(store, unfinished_ok=True, name=EXTENSION)
    return None


def _unstage(store: Store, manifest: Manifest) -> None:
    """Give a finished corpus's staged shards their final names. They are copied, so each listed file always exists."""
    staged = [shard for shard in manifest.shards if shard.name != shard.final_name]
    for shard in staged:
        with suppress(FileNotFoundError), store.open(shard.name) as source, store.create(shard.final_name) as target:
            shutil.copyfileobj(source, target)
        shard.name = shard.final_name
    if staged:
        manifest.write(store)


def _tidy(store: Store) -> None:
    """Remove what only an extension under way needs."""
    names = store.sizes()
    for name in _shard_files(names):
        if name.endswith(STAGED):
            store.remove(name)
    if EXTENSION in names:
        store.remove(EXTENSION)


def _shard_files(names: Mapping[str, int]) -> set[str]:
    return {name for name in names if re.fullmatch(SHARD_NAME, name)}


def _check_written(writer: CorpusWriter, plan: Mapping[str, int]) -> None:
    """A corpus is called complete only if the destination itself shows every shard."""
    sizes = writer.store.sizes()
    there = {
        shard.final_name
        for shard in writer.manifest.shards
        if sizes.get(shard.name) == shard.bytes or (shard.final_name in writer.kept and shard.name in sizes)
    }
    if lost := plan.keys() - there:
        raise RunError(f"{min(lost)} was removed from {writer.store}, or changed, during the run. Rerun the command.")


def _abandon(writer: CorpusWriter, earlier: Manifest | None, found: Mapping[str, int]) -> None:
    """Record the shards that were made. If none was, put things back, so that the next try may differ."""
    store = writer.store
    sizes = store.sizes()
    made = any(found.get(name) != sizes[name] for name in _shard_files(sizes))
    if made or (earlier and len(writer.manifest.shards) > len(writer.kept)) or EXTENSION in found:
        writer.save()
    elif earlier is None:
        store.remove(MANIFEST)
    elif earlier.finished:
        store.remove(EXTENSION)
    else:
        earlier.write(store)


def _earlier(store: Store, wanted: Manifest, maker: Maker) -> Manifest | None:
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
    before, now = maker.update(earlier.config), wanted.config
    if changes := list(islice(differences(before | {"clips": 0}, now | {"clips": 0}), 6)):
        raise InputError(
            f"{store} holds a corpus with other settings: {'; '.join(changes)}. Use its settings, or a new folder."
        )
    least = _finished_size(store, earlier, wanted.wanted) or earlier.wanted
    if "clips" in now and now["clips"] < least:
        raise InputError(
            f"{store} holds a corpus with clips = {least}, and a corpus cannot shrink to {now['clips']}. "
            "Ask for at least as many, or use a new folder."
        )
    return earlier


def _finished_size(store: Store, earlier: Manifest, asked: int) -> int | None:
    """The clips that a corpus had when it was last finished, if it ever was.

    While 0.1.0 extended a corpus, it marked it as unfinished, and only the card still tells of the finished one. If
    the count has been edited out of the card, a smaller size that is asked for is taken to be it.
    """
    if earlier.finished:
        return earlier.wanted
    if CARD not in store.sizes():
        return None
    return clips_on_card(store) or (asked if asked < earlier.wanted else None)


def _check_space(store: Store, needed: int) -> None:
    if needed > (free := store.free_bytes()):
        raise InputError(
            f"Too little disk space: {store} needs about {needed / 1e9:,.2f} GB more and {free / 1e9:,.2f} GB is free. "
            "Ask for fewer clips or outputs, or use another disk."
        )
