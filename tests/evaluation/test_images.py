"""A model sees the picture that a person would, here and on a server."""

import base64
import io
import random
import struct

import numpy as np
import pytest
from PIL import Image

from resdec_vllm.evaluation.images import ImageError, Picture
from tests.support.evaluation import as_json

GREY = np.arange(256, dtype=np.uint8).reshape(8, 32)
WIDE = GREY.astype(np.int32)


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def assert_seen(data, expected, tolerance=1):
    picture = Picture(data)
    sent = Image.open(io.BytesIO(base64.b64decode(picture.url.partition(",")[2])))
    # What vLLM makes of it.
    served = Image.alpha_composite(Image.new("RGBA", sent.size, "white"), sent.convert("RGBA"))
    for image in picture.decode(), served:
        assert np.asarray(image.convert("L"), int) == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        *((kind, (WIDE * 257).astype("<u2")) for kind in ("PNG", "TIFF", "PPM")),
        ("TIFF", (WIDE * 257).astype(">u2")),
        ("PNG", (WIDE * 16).astype("<u2")),
        ("PNG", WIDE.astype("<u2")),
        *(("TIFF", values) for values in (WIDE, WIDE * 257, WIDE << 23, WIDE * 10 - 1000)),
        *(("TIFF", np.float32(v)) for v in (WIDE / 255, WIDE, WIDE / 50, WIDE / 127 - 1)),
        ("TIFF", np.float32(np.where(GREY, WIDE / 255, np.nan))),
    ],
)
def test_deep_grey_keeps_its_shades(kind, values):
    assert_seen(saved(Image.fromarray(values), kind), WIDE)


def test_a_dark_deep_image_stays_dark():
    assert_seen(saved(Image.fromarray((WIDE * 64).astype("<u2")), "PNG"), WIDE / 4)


@pytest.mark.parametrize("value", [1, 10, 200, 4000])
@pytest.mark.parametrize(("kind", "dtype"), [("PNG", "<u2"), ("TIFF", "<i4")])
def test_a_few_dark_shades_are_not_stretched(kind, dtype, value):
    for values in np.full_like(WIDE, value), value - WIDE % 2:
        assert_seen(saved(Image.fromarray(values.astype(dtype)), kind), values / 257)


def test_dark_fractions_stay_dark():
    assert_seen(saved(Image.fromarray(np.float32(WIDE / 255 / 50)), "TIFF"), WIDE / 50)


@pytest.mark.parametrize("mode", ["CMYK", "LA", "RGBA", "YCbCr", "LAB"])
def test_other_modes(mode):
    assert_seen(saved(Image.fromarray(GREY).convert("RGB").convert(mode), "TIFF"), WIDE, 2)


@pytest.mark.parametrize("deep", [False, True])
def test_what_is_transparent_is_white(deep):
    image = Image.fromarray((WIDE * 257).astype("<u2") if deep else GREY)
    data = saved(image if deep else image.convert("P"), "PNG", transparency=0)
    assert_seen(data, np.where(GREY, WIDE, 255))


def exif(*tags):
    entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)


# It says to turn the picture, and has text where its resolution should be a fraction.
MALFORMED = exif((0x112, 3, 1, b"\6\0\0\0"), (0x11A, 2, 4, b"abc\0"))


@pytest.mark.parametrize(
    ("options", "turns"),
    [
        ({"exif": MALFORMED}, -1),
        ({"exif": b"Exif\0\0not a TIFF header"}, 0),
        ({"exif": exif((0x112, 2, 4, b"top\0"))}, 0),
        ({"icc_profile": b"not a profile"}, 0),
    ],
)
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_broken_metadata_costs_no_picture(kind, options, turns):
    assert_seen(saved(Image.fromarray(GREY), kind, quality=100, **options), np.rot90(WIDE, turns))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "GIF"])
def test_a_damaged_file_is_decoded_or_named(kind, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10**4)  # damage can claim any size
    data, draw, named = saved(Image.fromarray(GREY), kind, exif=exif()), random.Random(0), 0
    for _ in range(100):
        at = draw.randrange(len(data))
        for damaged in data[:at], data[:at] + draw.randbytes(1) + data[at + 1 :]:
            try:
                assert Picture(damaged).url.startswith("data:")
            except ImageError:
                named += 1
    assert named > 50


def test_a_run_outlasts_a_malformed_tag_and_a_truncated_file(pope, tmp_path):
    data = saved(Image.fromarray(GREY), "JPEG", exif=MALFORMED)
    (tmp_path / "0.png").write_bytes(data)
    (tmp_path / "1.png").write_bytes(data[:-20])
    summary = as_json("eval", *pope, status=3)
    assert {each["item"] for each in summary["unanswered"]} == {"3", "4"}
    assert "truncated" in summary["unanswered"][0]["reason"]
