"""Runs a detector on clips, each from a cold start, and records its scores and CPU time."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from emberwatch.core.detection import ALARM_THRESHOLD, Detection, Detector
from emberwatch.core.frame import Frame
from emberwatch.core.options import DetectorOptions
from emberwatch.core.replay import Alarm, replay_frames
from emberwatch.core.standby import FULL_RATE_INTERVAL_S, is_standby_interval
from emberwatch.detectors.factory import create_detector, load_model
from emberwatch.media.video import VideoFile
from emberwatch_tools.data.corpus import Clip
from emberwatch_tools.evaluation.scoring import ClipResult, EventMetrics

DetectorFactory = Callable[[], Detector]


def create_detector_factory(options: DetectorOptions) -> DetectorFactory:
    """Return a factory of new detectors for `options`, which share one loaded model."""
    model = load_model(options)
    return lambda: create_detector(options, model=model)


class FullRateDetector:
    """Wraps `detector` and ignores its requests for standby, as a reference for the effect of standby."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector

    @property
    def interval_s(self) -> float:
        return FULL_RATE_INTERVAL_S if is_standby_interval(self._detector.interval_s) else self._detector.interval_s

    def process_frame(self, frame: Frame) -> list[Detection]:
        return self._detector.process_frame(frame)

    def detect_in_image(self, frame: Frame) -> list[Detection]:
        return self._detector.detect_in_image(frame)


class TimedDetector:
    """Wraps `detector` and measures its CPU time, which includes converting the pixels that it requests."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self.cpu_s = 0.0
        self.frame_count = 0

    @property
    def interval_s(self) -> float:
        return self._detector.interval_s

    def process_frame(self, frame: Frame) -> list[Detection]:
        start_s = time.thread_time()
        detections = self._detector.process_frame(frame)
        self.cpu_s += time.thread_time() - start_s
        self.frame_count += 1
        return detections

    def detect_in_image(self, frame: Frame) -> list[Detection]:
        return self._detector.detect_in_image(frame)


@dataclass
class ClipRun:
    """The record of one detector on one clip."""

    clip: Clip
    first_alarm: Alarm | None = None
    score_peaks: list[tuple[float, float]] = field(default_factory=list)  # (timestamp_s, score) of each new maximum
    processed_s: float = 0.0
    analysed_frame_count: int = 0
    cpu_s: float = 0.0

    @property
    def peak_score(self) -> float:
        """The highest normalised score so far."""
        return self.score_peaks[-1][1] if self.score_peaks else 0.0

    def get_result(self, threshold: float = ALARM_THRESHOLD) -> ClipResult:
        """Return the result if the alarm were raised at the normalised score `threshold`."""
        alarm_times_s = (timestamp_s for timestamp_s, score in self.score_peaks if score >= threshold)
        return ClipResult(self.clip, next(alarm_times_s, None))

    def process_frames(self, detector: Detector, frames: Iterable[Frame], stop_score: float) -> Iterator[float]:
        """Update this record until the normalised score reaches `stop_score`.

        Yields the timestamp of each analysed frame, so that several runs can be interleaved.
        """
        timed_detector = TimedDetector(detector)
        for result in replay_frames(timed_detector, frames):
            score = float(max((detection.normalised_score for detection in result.detections), default=0.0))
            if score > self.peak_score:
                self.score_peaks.append((result.frame.timestamp_s, score))
            self.first_alarm = self.first_alarm or next(iter(result.alarms), None)
            self.processed_s = result.frame.timestamp_s
            self.analysed_frame_count, self.cpu_s = timed_detector.frame_count, timed_detector.cpu_s
            if score >= stop_score:
                return
            yield self.processed_s


def run_clip(
    clip: Clip, detector: Detector, frames: Iterable[Frame] | None = None, stop_score: float = math.inf
) -> ClipRun:
    """Run `detector` on `frames` (default: those of `clip`) until they end or the score reaches `stop_score`."""
    run = ClipRun(clip)
    deque(run.process_frames(detector, VideoFile(clip.path) if frames is None else frames, stop_score), maxlen=0)
    return run


def run_clips(
    clips: Iterable[Clip], detector_factory: DetectorFactory, stop_score: float = math.inf
) -> Iterator[ClipRun]:
    """Run a new detector from `detector_factory` on each of `clips`, as `run_clip` does."""
    return (run_clip(clip, detector_factory(), stop_score=stop_score) for clip in clips)


def compute_metrics(runs: Iterable[ClipRun], threshold: float = ALARM_THRESHOLD) -> EventMetrics:
    """Return the metrics of `runs` if the alarm were raised at the normalised score `threshold`."""
    return EventMetrics(run.get_result(threshold) for run in runs)
