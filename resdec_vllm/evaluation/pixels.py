"""Any image that Pillow opens, as the upright 8-bit RGB that a model takes."""

import numpy as np
from PIL import ExifTags, Image, ImageOps

# The value of white in 8, 12 and 16 bits. A deep file may hold any of them.
_WHITES = (2**8 - 1, 2**12 - 1, 2**16 - 1)
_WHITE_IS_ZERO = 0


def is_deep(image: Image.Image) -> bool:
    """Grey of more than 8 bits, which Pillow and vLLM would clip to white or black."""
    return image.mode.startswith(("I", "F"))


def normalised(image: Image.Image) -> tuple[Image.Image, bool]:
    """The image on white, and whether it took a repair that vLLM would not make."""
    image.load()
    try:
        upright, repaired = ImageOps.exif_transpose(image), False
    except Exception:  # a malformed tag raises nearly any type
        upright, repaired = _upright_despite_its_tags(image), True
    if is_deep(image):
        tags = getattr(image, "tag_v2", {})
        inverted = tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO
        upright, repaired = _in_8_bits(upright, inverted), True
    white = Image.new("RGBA", upright.size, "white")
    return Image.alpha_composite(white, upright.convert("RGBA")).convert("RGB"), repaired


def _upright_despite_its_tags(image: Image.Image) -> Image.Image:
    bare = image.copy()
    bare.info = {key: value for key, value in image.info.items() if key == "transparency"}
    try:
        bare.getexif()[ExifTags.Base.Orientation] = image.getexif()[ExifTags.Base.Orientation]
    except Exception:  # the orientation itself is lost
        return bare
    return ImageOps.exif_transpose(bare)


def _range_of(values: np.ndarray, *, is_whole: bool) -> tuple[float, float]:
    """The values of black and white."""
    black, peak = float(values.min(initial=0)), float(values.max(initial=0))
    if black < 0 and is_whole:
        return black, peak
    # Whole numbers have 16 bits unless their shades spread over fewer, so dark stays dark.
    spread = peak - float(values.min(initial=peak)) if is_whole else peak
    fitting = (white for white in _WHITES if black == 0 and white / 17 < spread and peak <= white)
    return black, next(fitting, max(peak, _WHITES[-1] if is_whole else 1))


def _in_8_bits(image: Image.Image, inverted: bool) -> Image.Image:
    values = np.asarray(image, dtype=np.float32)
    black, white = _range_of(values[np.isfinite(values)], is_whole=image.mode != "F")
    levels = np.nan_to_num((values - black) / ((white - black) or 1)).clip(0, 1)
    grey = Image.fromarray(np.uint8(np.rint(255 * (1 - levels if inverted else levels))))
    if (clear := image.info.get("transparency")) is not None:
        grey.putalpha(Image.fromarray(values != clear))
    return grey
