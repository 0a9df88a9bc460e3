"""Image files whose pixels are easily misread."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from tests.trainables.datasets import load, write_arrays
from trainables.data import encoded
from trainables.errors import BadInput

TURN = Image.Transpose
STORED_AS = {
    2: TURN.FLIP_LEFT_RIGHT,
    3: TURN.ROTATE_180,
    4: TURN.FLIP_TOP_BOTTOM,
    5: TURN.TRANSPOSE,
    6: TURN.ROTATE_90,
    7: TURN.TRANSVERSE,
    8: TURN.ROTATE_270,
}


def noise(bits, dtype, shape=(6, 4)):
    return np.random.default_rng(0).integers(2**bits, size=(12, *shape)).astype(dtype)


@pytest.mark.parametrize("orientation", STORED_AS)
@pytest.mark.parametrize(
    ("suffix", "shape"), [("tif", (6, 4)), ("tif", (6, 4, 3)), ("tif", (120, 70)), ("png", (6, 4))]
)
def test_every_orientation_comes_upright(tmp_path, orientation, suffix, shape):
    upright = noise(8, np.uint8, shape)
    stored = [np.asarray(Image.fromarray(pixels).transpose(STORED_AS[orientation])) for pixels in upright]
    exif = Image.Exif()
    exif[0x0112] = orientation
    turned = load(write_arrays(tmp_path / "turned", stored, suffix, exif=exif))
    assert turned.fingerprint() == load(write_arrays(tmp_path / "upright", upright)).fingerprint()


@pytest.mark.parametrize(
    ("bits", "dtype", "suffix"),
    [(8, np.uint16, "png"), (12, np.uint16, "png"), (14, np.uint16, "tif"), (8, np.int32, "tif")],
)
def test_images_that_fill_only_their_low_bits_are_refused(tmp_path, bits, dtype, suffix):
    with pytest.raises(BadInput, match=f"use only {bits} bits"):
        load(write_arrays(tmp_path, noise(bits, dtype), suffix))


def test_twelve_bits_in_a_colour_png_are_refused(tmp_path):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    files = sorted(write_arrays(tmp_path, noise(8, np.uint8)).glob("*/*"))
    for file, pixels in zip(files, noise(12, ">u2", (6, 4, 3)), strict=True):  # Pillow cannot write these
        header = chunk(b"IHDR", struct.pack(">IIBBBBB", 4, 6, 16, 2, 0, 0, 0))
        rows = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels)))
        file.write_bytes(b"\x89PNG\r\n\x1a\n" + header + rows + chunk(b"IEND", b""))
    with pytest.raises(BadInput, match="use only 12 bits"):
        load(tmp_path)


def test_sixteen_bits_are_read_if_they_are_filled_or_were_widened_from_eight(tmp_path):
    assert load(write_arrays(tmp_path / "full", noise(16, np.uint16))).train.images.max() > 250
    dark = noise(5, np.uint8)
    widened = load(write_arrays(tmp_path / "widened", dark.astype(np.uint16) * 257))
    assert widened.fingerprint() == load(write_arrays(tmp_path / "dark", dark)).fingerprint()


def test_what_an_earlier_decoder_cached_is_not_used(tmp_path, monkeypatch):
    root = write_arrays(tmp_path, noise(12, np.uint16))
    with monkeypatch.context() as earlier:
        earlier.setattr(encoded, "DECODER_VERSION", encoded.DECODER_VERSION - 1)
        earlier.setattr(encoded, "fill_only_low_bits", lambda peaks: False)
        assert load(root).train.images.max() <= 16
    with pytest.raises(BadInput, match="use only 12 bits"):
        load(root)
