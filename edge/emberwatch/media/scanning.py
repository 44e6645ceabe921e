"""Runs a detector over one video, image or image sequence."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from emberwatch.core.detection import Detector
from emberwatch.core.errors import EmberwatchError
from emberwatch.core.replay import Alarm, FrameResult, MultiViewDetector, replay_frames, select_strongest_alarms
from emberwatch.media.annotate import Annotator
from emberwatch.media.capture_time import format_capture_time
from emberwatch.media.files import MediaError
from emberwatch.media.image import open_image_frame
from emberwatch.media.inputs import ImageFile, MediaInput, UnreadableInput
from emberwatch.media.sequence import ArchivedImage, ImageSequence
from emberwatch.media.video import VideoFile

_LONE_FRAME_ERROR = "one image cannot rule out distant smoke: scan a directory with this camera's other images"


@dataclass
class ScanResult:
    """The outcome of scanning `path`. A truncated file has both the `alarms` up to that point and an `error`."""

    path: Path
    duration_s: float | None = None  # None if no frame was read
    alarms: list[Alarm] = field(default_factory=list)
    error: str | None = None


def scan_input(
    source: MediaInput, detector: Detector, annotator: Annotator | None, on_progress: Callable[[float], None]
) -> ScanResult:
    """Run `detector` over `source`, and return read errors in the result instead of raising them.

    `annotator`, if given, writes an annotated copy. `on_progress` receives the completed fraction, from 0 to 1.
    """
    result = ScanResult(source.path)
    try:
        if isinstance(source, UnreadableInput):
            result.error = source.reason
        elif isinstance(source, ImageFile):
            _scan_image(result, detector, annotator)
            result.error = _LONE_FRAME_ERROR if source.is_sequence_frame and not result.alarms else None
        else:
            _scan_video(result, source, detector, annotator, on_progress)
    except MediaError as error:
        result.error = error.reason
    except EmberwatchError as error:  # a method that needs video was given an image
        result.error = str(error)
    has_frames = isinstance(source, VideoFile | ImageSequence) and result.duration_s is not None
    if has_frames and isinstance(detector, MultiViewDetector):
        errors = result.error, detector.get_coverage_error(bool(result.alarms))
        result.error = "; ".join(error for error in errors if error) or None
    return result


def _scan_image(result: ScanResult, detector: Detector, annotator: Annotator | None) -> None:
    frame = open_image_frame(result.path)
    detections = detector.detect_in_image(frame)
    result.duration_s, result.alarms = 0.0, select_strongest_alarms(0.0, detections)
    if annotator:
        annotator.annotate_image(result.path, frame, detections)


def _scan_video(
    result: ScanResult,
    video: VideoFile | ImageSequence,
    detector: Detector,
    annotator: Annotator | None,
    on_progress: Callable[[float], None],
) -> None:
    frame_results = _annotate_video(video, detector, annotator) if annotator else replay_frames(detector, video)
    try:
        for frame_result in frame_results:
            if isinstance(video, ImageSequence):
                result.alarms += (_add_image_details(alarm, video.current_image) for alarm in frame_result.alarms)
                on_progress(video.visited_count / video.image_count)
            else:
                result.alarms += frame_result.alarms
                duration_s = video.declared_duration_s
                on_progress(min(frame_result.frame.timestamp_s / duration_s, 1.0) if duration_s else 0.0)
    finally:
        has_frames = video.current_image if isinstance(video, ImageSequence) else video.decoded_duration_s
        result.duration_s = video.decoded_duration_s if has_frames else None


def _annotate_video(
    video: VideoFile | ImageSequence, detector: Detector, annotator: Annotator
) -> Iterator[FrameResult]:
    remaining_frames = iter(video)
    # Reading the first frame validates the input and sets its duration. `iter` lets `chain` release that frame.
    frames = itertools.chain(iter([next(remaining_frames)]), remaining_frames)
    return annotator.annotate_video(video.path, detector, frames, video.declared_duration_s or 0.0)


def _add_image_details(alarm: Alarm, image: ArchivedImage | None) -> Alarm:
    if image is None or image.time_s is None:
        return alarm
    return replace(
        alarm, image_path=str(image.path), capture_time=format_capture_time(image.time_s, image.has_time_zone)
    )
