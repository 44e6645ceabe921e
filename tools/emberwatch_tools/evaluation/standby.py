"""Compares standby with analysing every frame, on clips that are re-encoded with a camera's key frame interval."""

import itertools
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
from av.video.frame import PictureType

from emberwatch.core.detection import ALARM_THRESHOLD, Detector
from emberwatch.core.standby import is_standby_interval
from emberwatch.media.video import VideoFile, read_video
from emberwatch_tools.data.corpus import Clip
from emberwatch_tools.evaluation.camera_streams import KEY_FRAME_INTERVAL_S
from emberwatch_tools.evaluation.runs import ClipRun, DetectorFactory, FullRateDetector, compute_metrics
from emberwatch_tools.evaluation.scoring import get_detection_window_s
from emberwatch_tools.evaluation.tables import ResultTable, TableRow
from emberwatch_tools.progress import track_progress

_ENCODER_OPTIONS = {"preset": "ultrafast", "crf": "21", "g": "10000", "forced-idr": "1", "threads": "1"}
_TIME_BASE = Fraction(1, 1000)
# Most fires burn from a clip's first frame. Holding that frame first lets the detector enter standby.
_MIN_LEAD_IN_S, _LEAD_IN_STEP_S, _LEAD_IN_STEP_COUNT = 4.0, 0.25, 8
_POLICIES: dict[str, Callable[[Detector], Detector]] = {
    "every frame": FullRateDetector,
    "standby": lambda detector: detector,
}
_COLUMNS = {
    "Decoding": "{policy}",
    "Errors": "{errors}",
    "Detected": "{caught} of {fires}",
    "False alarms": "{false_alarms} in {quiet_clips}",
    "Median delay": "{median_delay_s:.1f} s",
    "Time at the full rate, fixed cameras without fire": "{full_rate_fraction:.0%}",
}


def compare_standby(clips: Sequence[Clip], detector_factory: DetectorFactory) -> Iterator[ResultTable]:
    """Yield the errors and the delay on `clips` with and without standby."""
    runs: dict[str, list[tuple[ClipRun, float]]] = {policy: [] for policy in _POLICIES}
    with tempfile.TemporaryDirectory(prefix="emberwatch-") as directory:
        for index, clip in enumerate(track_progress(clips, "Standby")):
            has_fire = clip.onset_s is not None
            lead_in_s = _MIN_LEAD_IN_S + _LEAD_IN_STEP_S * (index % _LEAD_IN_STEP_COUNT) if has_fire else 0.0
            camera_clip = write_camera_clip(clip, lead_in_s, Path(directory, "clip.mp4"))
            for policy, wrap_detector in _POLICIES.items():
                runs[policy].append(_run_clip(camera_clip, wrap_detector(detector_factory())))
    title = f"Clips re-encoded with a key frame every {KEY_FRAME_INTERVAL_S} s, in which each fire starts in standby"
    yield ResultTable("standby", title, _COLUMNS, [_build_row(*entry) for entry in runs.items()])


def write_camera_clip(clip: Clip, lead_in_s: float, path: Path) -> Clip:
    """Write `clip` to `path` with regular key frames, after holding its first frame for `lead_in_s`, and return it."""
    end_s = (get_detection_window_s(clip) or (0, math.inf))[1]
    frames = itertools.takewhile(lambda frame: frame.timestamp_s <= end_s, read_video(clip.path))
    first_frame = next(frames)
    width, height = (side_px // 2 * 2 for side_px in first_frame.size_wh)
    lead_in = ((index * _LEAD_IN_STEP_S, first_frame) for index in range(round(lead_in_s / _LEAD_IN_STEP_S) + 1))
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", options=_ENCODER_OPTIONS)
        stream.codec_context.width, stream.codec_context.height = width, height
        stream.codec_context.time_base = stream.time_base = _TIME_BASE
        key_frame_s = 0.0
        for timestamp_s, frame in itertools.chain(
            lead_in, ((lead_in_s + frame.timestamp_s, frame) for frame in frames)
        ):
            av_frame = av.VideoFrame.from_ndarray(frame.resize((width, height)).astype("uint8", copy=False), "bgr24")
            av_frame.pts, av_frame.time_base = round(timestamp_s / _TIME_BASE), _TIME_BASE
            if timestamp_s >= key_frame_s - _TIME_BASE:
                av_frame.pict_type, key_frame_s = PictureType.I, key_frame_s + KEY_FRAME_INTERVAL_S
            container.mux(stream.encode(av_frame))
        container.mux(stream.encode(None))
    onsets_s = {fire_class: lead_in_s + onset_s for fire_class, onset_s in clip.onsets_s.items()}
    return replace(clip, path=path, onsets_s=onsets_s, duration_s=lead_in_s + clip.duration_s)


def _run_clip(clip: Clip, detector: Detector) -> tuple[ClipRun, float]:
    """Return the run up to the first alarm, and the time that it spent at the full rate."""
    run, full_rate_s, previous_s, was_in_standby = ClipRun(clip), 0.0, 0.0, False
    for timestamp_s in run.process_frames(detector, VideoFile(clip.path), ALARM_THRESHOLD):
        full_rate_s += 0.0 if was_in_standby else timestamp_s - previous_s
        previous_s, was_in_standby = timestamp_s, is_standby_interval(detector.interval_s)
    return run, full_rate_s


def _build_row(policy: str, runs: Sequence[tuple[ClipRun, float]]) -> TableRow:
    metrics = compute_metrics(run for run, _ in runs)
    negative_runs = [(run, time_s) for run, time_s in runs if run.clip.fixed_camera and run.clip.onset_s is None]
    negative_s = sum(run.processed_s for run, _ in negative_runs)
    return {
        "policy": policy,
        "errors": metrics.error_count,
        "caught": metrics.detected_count,
        "fires": metrics.positive_count,
        "false_alarms": len(metrics.false_alarms),
        "quiet_clips": metrics.negative_count,
        "median_delay_s": metrics.median_delay_s,
        "full_rate_fraction": sum(time_s for _, time_s in negative_runs) / negative_s if negative_s else None,
        "error_clips": sorted({result.clip.name for result in (*metrics.misses, *metrics.false_alarms)}),
    }
