"""Reads image files."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
import PIL.ExifTags
import PIL.Image
import PIL.ImageOps

from emberwatch.core.arrays import Image
from emberwatch.core.frame import ArrayFrame, Frame
from emberwatch.core.geometry import FULL_FRAME, Box, SizeWH
from emberwatch.core.resize import resize_image
from emberwatch.media.decoded import DecodedFrame
from emberwatch.media.files import MAX_MEGAPIXELS, UNKNOWN_FORMAT_REASON, MediaError, validate_file, validate_resolution

IMAGE_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in (
        *("jpg", "jpeg", "jpe", "jfif", "png", "webp", "bmp", "tif", "tiff", "gif", "avif", "ppm", "pgm"),
        *("heic", "heif"),  # unsupported, but listed so that a directory scan reports them instead of skipping them
    )
)
_ALLOWED_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF")  # other Pillow plug-ins run programs
_JPEG_FORMATS = ("JPEG", "MPO")
_STRIP_ROW_COUNT = 256
_QUARTER_TURNS_BY_EXIF_ORIENTATION = {1: 0, 8: 1, 3: 2, 6: 3}  # the other orientations are mirrored
_TRANSPOSING_EXIF_ORIENTATIONS = (5, 6, 7, 8)


@contextmanager
def open_image(path: Path) -> Iterator[PIL.Image.Image]:
    """Open `path`, reading only its header, so that an oversized image is rejected before it is decoded.

    Decoding errors inside the `with` block are also raised as MediaError.
    """
    validate_file(path)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about malformed EXIF, and sizes that `validate_resolution` rejects
            with PIL.Image.open(path, formats=_ALLOWED_FORMATS) as image:
                validate_resolution(path, image.size)
                yield image
    except PIL.UnidentifiedImageError as error:
        is_heif = path.suffix.lower() in {".heic", ".heif"}
        reason = "HEIF images are not supported: save it as JPEG" if is_heif else UNKNOWN_FORMAT_REASON
        raise MediaError(path, reason) from error
    except PIL.Image.DecompressionBombError as error:
        raise MediaError(path, f"the image is over the limit of {MAX_MEGAPIXELS} megapixels") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise MediaError(path, "the image is truncated or damaged") from error


def read_image(path: Path, min_stored_wh: SizeWH | None = None) -> Image:
    """Return the image at `path` as uint8 BGR (height, width, 3), with its EXIF orientation applied.

    With `min_stored_wh`, a JPEG is decoded at 1/2, 1/4 or 1/8 scale if it is then still that large before rotation.
    """
    with open_image(path) as image:
        if min_stored_wh:
            image.draft(None, min_stored_wh)
        PIL.ImageOps.exif_transpose(image, in_place=True)
        width, height = image.size
        bgr = np.empty((height, width, 3), np.uint8)
        for top in range(0, height, _STRIP_ROW_COUNT):  # converting the whole image would allocate three more copies
            bottom = min(top + _STRIP_ROW_COUNT, height)
            bgr[top:bottom] = _convert_to_bgr(image.crop((0, top, width, bottom)))
        return bgr


def read_image_frame(path: Path, timestamp_s: float) -> Frame:
    """Return the image at `path` as a frame at `timestamp_s`.

    A baseline JPEG, as cameras write, stays in its YUV planes, which needs much less memory and time than `read_image`.
    """
    with open_image(path) as image:
        quarter_turns = _QUARTER_TURNS_BY_EXIF_ORIENTATION.get(_get_orientation(image))
        is_baseline_jpeg = image.format in _JPEG_FORMATS and image.mode == "RGB" and "progressive" not in image.info
        if is_baseline_jpeg and quarter_turns is not None:
            codec = av.CodecContext.create("mjpeg", "r")
            codec.options, codec.thread_count = {"err_detect": "explode"}, 1
            with suppress(av.FFmpegError, IndexError):  # fall back to Pillow, which decodes it or reports the error
                return DecodedFrame(timestamp_s, codec.decode(av.Packet(path.read_bytes()))[0], quarter_turns)
    return ArrayFrame(timestamp_s, read_image(path))


def open_image_frame(path: Path) -> Frame:
    """Return the image at `path` as a frame at 0 s, for a caller that needs few sizes of it.

    A JPEG is decoded on use, at the smallest sufficient scale, so `resize` and `crop` may raise MediaError.
    """
    with open_image(path) as image:
        if image.format in _JPEG_FORMATS:
            return _LazyJpegFrame(path, image.size, _get_orientation(image) in _TRANSPOSING_EXIF_ORIENTATIONS)
    return read_image_frame(path, 0.0)


class _LazyJpegFrame(Frame):
    def __init__(self, path: Path, stored_wh: SizeWH, is_transposed: bool) -> None:
        self._path, self._is_transposed = path, is_transposed
        super().__init__(0.0, self._transpose_size(stored_wh))

    @cached_property
    def _full_frame(self) -> Frame:
        return read_image_frame(self._path, self.timestamp_s)

    def _transpose_size(self, size_wh: SizeWH) -> SizeWH:
        return (size_wh[1], size_wh[0]) if self._is_transposed else size_wh

    def _convert_region(self, box: Box, size_wh: SizeWH) -> Image:
        if box == FULL_FRAME and 2 * size_wh[0] <= self.size_wh[0] and 2 * size_wh[1] <= self.size_wh[1]:
            return resize_image(read_image(self._path, self._transpose_size(size_wh)), size_wh)
        return self._full_frame.crop(box, size_wh)


def _get_orientation(image: PIL.Image.Image) -> Any:
    return image.getexif().get(PIL.ExifTags.Base.Orientation, 1)


def _convert_to_bgr(strip: PIL.Image.Image) -> Image:
    if strip.mode.startswith("I"):  # 16-bit greyscale, which Pillow would clip to white
        grey: Image = (np.asarray(strip) >> 8).astype(np.uint8)
        return grey[..., None]
    if strip.has_transparency_data:  # invisible pixels must not raise an alarm
        strip = PIL.Image.alpha_composite(PIL.Image.new("RGBA", strip.size, "black"), strip.convert("RGBA"))
    return cv2.cvtColor(np.asarray(strip if strip.mode == "RGB" else strip.convert("RGB")), cv2.COLOR_RGB2BGR)
