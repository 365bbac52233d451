"""Plain 8-bit PNG, several times faster than libpng: every row has the Up filter, and ISA-L deflates them."""

import math
import struct

import numpy as np
from isal import isal_zlib

SIGNATURE = b"\x89PNG\r\n\x1a\n"
GREY, RGB, UP = 0, 2, 2  # two colour types, and the filter that stores each row less the row above
LEVEL = 3  # levels 1 and 2 hash a memory address on x86, so their bytes do not always repeat

_START = struct.Struct(">8sI4sIIBB3sII4s")  # the signature, the header's chunk, and the start of the next chunk
_END_BYTES = 16  # the data's CRC, and the last chunk


def encode_png(image: np.ndarray) -> bytes:
    """A uint8 image (H, W) or (H, W, 3)."""
    if image.dtype != np.uint8 or image.shape[2:] not in ((), (3,)):
        raise ValueError(f"an image of {image.dtype} {image.shape} cannot be stored as png")
    pixels = image.reshape(len(image), -1)
    rows = np.empty((len(image), 1 + pixels.shape[1]), np.uint8)
    rows[:, 0], rows[0, 1:] = UP, pixels[0]
    np.subtract(pixels[1:], pixels[:-1], out=rows[1:, 1:])
    header = struct.pack(">IIBB3x", image.shape[1], len(image), 8, RGB if image.ndim == 3 else GREY)
    deflated = isal_zlib.compress(rows, LEVEL)
    return SIGNATURE + _chunk(b"IHDR", header) + _chunk(b"IDAT", deflated) + _chunk(b"IEND", b"")


def decode_png(data: bytes | memoryview) -> np.ndarray | None:
    """The image in a PNG that is laid out as `encode_png`'s are, or None for any other."""
    if len(data) < _START.size + _END_BYTES:
        return None
    signature, _, _, width, height, bits, colour, methods, _, size, kind = _START.unpack_from(data)
    laid_out = (signature, bits, methods, kind, size) == (
        SIGNATURE, 8, bytes(3), b"IDAT", len(data) - _START.size - _END_BYTES,
    )  # fmt: skip
    if not (laid_out and colour in (GREY, RGB) and width and height):
        return None
    shape = (height, width, 3) if colour == RGB else (height, width)
    expected = height + math.prod(shape)
    try:
        inflated = isal_zlib.decompressobj().decompress(data[_START.size : -_END_BYTES], expected)
    except isal_zlib.error:  # type: ignore[misc]
        return None
    rows = np.frombuffer(inflated, np.uint8)
    if len(rows) != expected or (rows[:: expected // height] != UP).any():
        return None
    return np.add.accumulate(rows.reshape(height, -1)[:, 1:], dtype=np.uint8).reshape(shape)


def _chunk(kind: bytes, data: bytes) -> bytes:
    return b"".join([len(data).to_bytes(4), kind, data, isal_zlib.crc32(data, isal_zlib.crc32(kind)).to_bytes(4)])
