"""Opening a split for a network, whether it holds clips or images, with the eyes that the network sees through."""

from collections.abc import Iterable, Sequence

from shards.dataset import ClipDataset, Corpora, locations
from shards.images import ImageDataset, find_tars
from shards.manifest import MANIFEST
from shards.store import Store
from trajectories.camera import ALL_EYES
from trajectories.errors import InputError

Dataset = ClipDataset | ImageDataset


def open_split(
    corpus: Corpora,
    split: str,
    outputs: Iterable[str] = (),
    image_size: int | None = None,
    eye: str | None = None,
    model_eyes: Sequence[str] | None = None,
) -> Dataset:
    """A split of one or more of our corpora, or of a folder of image tars. Eyes are as for `open_clips`."""
    outputs = list(outputs)
    if not (store := _images(corpus)):
        return _for_network(corpus, split, outputs, eye, model_eyes)
    if outputs:
        raise InputError(
            f"{store} holds images, which have no {outputs[0]}. "
            f"Generate a corpus with --set 'outputs=[\"{outputs[0]}\"]'."
        )
    if eye is not None:
        raise InputError(f"{store} holds images, so there is no eye {eye!r} to choose. Leave it out.")
    return ImageDataset(store.location, split, image_size)


def open_clips(
    corpus: Corpora, split: str, eye: str | None = None, model_eyes: Sequence[str] | None = None
) -> ClipDataset:
    """A split whose motion is to be scored, with one `rgb` for a network: that of `eye`, or of all as channels.

    `model_eyes` are those that the network was trained on. Without `eye`, they are taken if the corpus has them.
    """
    if store := _images(corpus):
        raise InputError(f"{store} has no {MANIFEST}, so no motion to score. For image tars, use --classes.")
    return _for_network(corpus, split, [], eye, model_eyes)


def _for_network(
    corpus: Corpora, split: str, outputs: list[str], eye: str | None, model_eyes: Sequence[str] | None
) -> ClipDataset:
    dataset, own = ClipDataset(corpus, split, outputs, eye), tuple(model_eyes or ())
    if eye is None and (names := dataset.camera.eye_names):
        if len(names) == 1 or (len(own) == 1 and own[0] in names):
            eye = names[0] if len(names) == 1 else own[0]
        elif len(own) > 1:
            eye = ALL_EYES
        else:
            option = "--set eye=" if model_eyes is None else "--eye "
            raise InputError(
                f"{dataset.store} has the eyes {', '.join(names)}. Choose one, as with {option}{names[0]}"
                + (f", or all of them as channels with {option}{ALL_EYES}." if model_eyes is None else ".")
            )
        dataset = ClipDataset(corpus, split, outputs, eye)
    shown = dataset.camera.eye_names
    if model_eyes is not None and max(len(own), len(shown)) > 1 and shown != own:
        raise InputError(
            f"This model sees through {_in_words(own)}, and would be shown {_in_words(shown)} of {dataset.store}."
        )
    return dataset


def _in_words(eyes: Sequence[str]) -> str:
    return f"the eyes {', '.join(eyes)}" if len(eyes) > 1 else "one eye"


def _images(corpus: Corpora) -> Store | None:
    """The folder of image tars that is named, if one is."""
    stores = list(map(Store, locations(corpus)))
    found = next((store for store in stores if MANIFEST not in store.sizes() and find_tars(store)), None)
    if found and len(stores) > 1:
        raise InputError(f"{found} holds images, which cannot be read together with other corpora. Name it alone.")
    return found
