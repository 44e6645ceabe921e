"""Reads one camera's images as a video."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from emberwatch.core.frame import Frame
from emberwatch.media.files import MediaError
from emberwatch.media.image import read_image_frame

_NO_CAPTURE_TIME_REASON = "no date and time in its name, directories or EXIF (name it like 2024-07-16_14-30-00.jpg)"


class ArchivedImage(NamedTuple):
    """An image file and its Unix capture time, if it has one. See `CaptureTime` for `has_time_zone`."""

    path: Path
    time_s: float | None
    has_time_zone: bool


class ImageSequence:
    """The `image_count` images that `list_images` yields in time order, with the interface of `VideoFile`.

    Iteration yields every usable image, and then raises MediaError if any image was skipped.

    Attributes:
        current_image: The image of the frame that was yielded last.
        visited_count: The number of images that were yielded or skipped so far.
    """

    def __init__(
        self, path: Path, list_images: Callable[[], Iterator[ArchivedImage]], image_count: int, duration_s: float
    ) -> None:
        self.path = path
        self.list_images = list_images
        self.image_count = image_count
        self.declared_duration_s = duration_s
        self.decoded_duration_s = 0.0
        self.current_image: ArchivedImage | None = None
        self.visited_count = 0

    def __iter__(self) -> Iterator[Frame]:
        self.current_image, self.visited_count = None, 0
        start_s, skipped_count, first_skip_reason = None, 0, ""
        for image in self.list_images():
            self.visited_count += 1
            start_s = image.time_s if start_s is None else start_s
            try:
                frame = self._read_frame(image, start_s or 0.0)
            except MediaError as error:
                skipped_count += 1
                first_skip_reason = first_skip_reason or f"{self._format_name(image.path)}: {error.reason}"
                continue
            self.current_image, self.decoded_duration_s = image, frame.timestamp_s
            yield frame
        if skipped_count:
            raise MediaError(self.path, f"{skipped_count} of {self.image_count} images skipped; {first_skip_reason}")

    def _read_frame(self, image: ArchivedImage, start_s: float) -> Frame:
        if image.time_s is None:
            raise MediaError(image.path, _NO_CAPTURE_TIME_REASON)
        if self.current_image and self.current_image.time_s == image.time_s:
            previous_name = self._format_name(self.current_image.path)
            raise MediaError(image.path, f"the same time as {previous_name} (give each camera its own directory)")
        return read_image_frame(image.path, image.time_s - start_s)

    def _format_name(self, image_path: Path) -> Path:
        return image_path.relative_to(self.path) if image_path.is_relative_to(self.path) else image_path
