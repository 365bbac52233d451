import io
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from shards.clip import decode_array
from shards.png import decode_png, encode_png


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([(), (3,)]), st.sampled_from([1, 3, 256]))
def test_pillow_reads_what_we_write_and_we_read_what_it_writes(height, width, channels, levels):
    image = np.random.default_rng(0).integers(0, levels, (width, height, *channels), np.uint8).swapaxes(0, 1)
    ours, theirs = encode_png(image), io.BytesIO()
    Image.open(io.BytesIO(ours)).verify()
    np.testing.assert_array_equal(Image.open(io.BytesIO(ours)), image, strict=True)
    np.testing.assert_array_equal(decode_png(ours), image, strict=True)
    Image.fromarray(image).save(theirs, "png")
    np.testing.assert_array_equal(decode_array(theirs.getvalue(), "png", 1)[0], image, strict=True)


def test_the_bytes_do_not_depend_on_where_in_memory_they_are_made():
    """Each thread has its own stack, where the compressor keeps its state."""
    images = np.tile(np.random.default_rng(0).integers(0, 256, (400, 1, 7), np.uint8), (1, 1, 20))
    found, everyone = set(), threading.Barrier(100)

    def encode_all():
        found.add(tuple(map(encode_png, images)))
        everyone.wait()

    threads = [threading.Thread(target=encode_all) for _ in range(everyone.parties)]
    for step in threading.Thread.start, threading.Thread.join:
        list(map(step, threads))
    assert len(found) == 1


def test_a_broken_stream_is_an_error():
    data = encode_png(np.zeros((4, 4), np.uint8))
    with pytest.raises(ValueError, match="not a whole png"):
        decode_array(data[:41] + b"??" + data[43:], "png", 1)


def test_an_array_that_is_no_image_is_refused():
    with pytest.raises(ValueError, match="cannot be stored as png"):
        encode_png(np.zeros((4, 4), np.int32))
