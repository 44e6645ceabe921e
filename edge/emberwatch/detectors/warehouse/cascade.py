"""A motion-gated full-frame detector, and flame detectors on the regions of interest (ROIs) that the gate proposes."""

import math

import numpy as np

from emberwatch.core.arrays import FloatArray, Image
from emberwatch.core.detection import PREALARM_THRESHOLD, Detection
from emberwatch.core.frame import Frame
from emberwatch.core.geometry import Box
from emberwatch.core.zones import Zones
from emberwatch.detectors.warehouse.motion_gate import MotionGate
from emberwatch.detectors.warehouse.parameters import CascadeParameters
from emberwatch.detectors.warehouse.region_detector import CELL_PX, ModelEnsemble, RegionDetector
from emberwatch.detectors.warehouse.score_maps import dilate_scores
from emberwatch.detectors.warehouse.standby import ScoreBaseline

ZONE_RASTER_WH = (640, 640)
_JITTER_TOLERANCE_S = 0.1  # frames arrive slightly early or late
_ROI_PX = 96


def _has_candidate(detector: RegionDetector, parameters: CascadeParameters) -> bool:
    return detector.max_score > parameters.candidate_score or bool(detector.detections)


def _is_inference_due(detector: RegionDetector, frame: Frame, interval_s: float) -> bool:
    return frame.timestamp_s - detector.last_inference_s > interval_s - _JITTER_TOLERANCE_S


def _is_in_prealarm(detector: RegionDetector) -> bool:
    return any(detection.normalised_score >= PREALARM_THRESHOLD for detection in detector.detections)


def _should_keep_roi(detector: RegionDetector, age_s: float, parameters: CascadeParameters) -> bool:
    # One ROI searches at a time, so a weak persistent candidate, such as a lamp, must not hold it indefinitely.
    if age_s > parameters.max_roi_lifetime_s:
        return _is_in_prealarm(detector)
    is_accumulating = detector.max_normalised_score > parameters.roi_keep_score
    return age_s < parameters.min_roi_lifetime_s or is_accumulating or _has_candidate(detector, parameters)


def _get_max_score(detector: RegionDetector) -> float:
    return max((float(scores.max()) for scores in detector.cell_scores.values()), default=0.0)


class CascadeDetector:
    """One ROI searches. When it reaches pre-alarm it stays on its flame, and another takes over the search.

    Attributes:
        has_score_increase: Whether the latest frame raised a score above its `ScoreBaseline`.
    """

    def __init__(self, roi_ensemble: ModelEnsemble, full_frame_detector: RegionDetector, zones: Zones) -> None:
        self.has_score_increase = False
        self._roi_ensemble, self._full_frame_detector = roi_ensemble, full_frame_detector
        self._parameters, self._standby_parameters = roi_ensemble.rule.cascade, roi_ensemble.rule.standby
        self._motion_gate = MotionGate(full_frame_detector.size_wh, roi_ensemble.rule.gate)
        self._flame_mask = zones.get_detection_mask("flame", ZONE_RASTER_WH)
        self._roi_start_times_s: dict[RegionDetector, float] = {}
        self._full_frame_baseline = ScoreBaseline(self._standby_parameters)
        self._roi_baseline = ScoreBaseline(self._standby_parameters)
        self._previous_frame: Frame | None = None
        self._frame_interval_s = 0.0
        self._is_standby_frame = False
        self._is_wake_up_unchecked = False  # no pass with motion history has followed it yet

    @property
    def max_score(self) -> float:
        """The highest score of the latest inference passes, as a fraction of the alarm threshold."""
        return max(map(_get_max_score, (self._full_frame_detector, *self._roi_start_times_s)))

    def process_frame(self, frame: Frame, is_in_standby: bool = False) -> list[Detection]:
        """Return the latest detections of all detectors, running inference on `frame` where it is due."""
        detector = self._full_frame_detector
        bgr = detector.append_frame(frame)
        previous_frame, self._previous_frame, self.has_score_increase = self._previous_frame, frame, False
        if previous_frame is None:
            return []  # the motion network needs two frames
        self._frame_interval_s = frame.timestamp_s - previous_frame.timestamp_s
        self._is_standby_frame = is_in_standby and self._frame_interval_s > self._parameters.candidate_interval_s
        self._motion_gate.update(bgr, detector.frame_buffer.get_frame_at_lag(0), self._frame_interval_s)
        if self._is_standby_frame or self._is_wake_up_unchecked or _has_candidate(detector, self._parameters):
            inference_interval_s = self._parameters.candidate_interval_s
        else:
            inference_interval_s = self._motion_gate.compute_inference_interval_s()
        if _is_inference_due(detector, frame, inference_interval_s):
            scores = self._run_inference(detector, frame, bgr)
            self._motion_gate.record_inference()
            self.has_score_increase = self._full_frame_baseline.detect_increase(frame.timestamp_s, scores)
            self._is_wake_up_unchecked = self.has_score_increase and self._is_standby_frame
        roi_detections = self._process_rois(frame, previous_frame) if "flame" in detector.fire_classes else []
        return detector.detections + roi_detections

    def _run_inference(self, detector: RegionDetector, frame: Frame, bgr: Image) -> FloatArray:
        """Return the scores (classes, rows, columns) that decide a wake-up, as fractions of the alarm threshold."""
        if not self._is_standby_frame:
            detector.run_inference(frame, bgr, self._frame_interval_s)
            return np.stack(list(detector.cell_scores.values()))
        # A standby frame counts as one pass at the full rate, so a steady score accumulates to the same value.
        detector.run_inference(frame, bgr, self._frame_interval_s, self._parameters.candidate_interval_s)
        # Between two standby frames, an ignition brightens all of its pixels, as a beacon does.
        return detector.compute_optimistic_scores(self._standby_parameters.smoke_motion_offset)

    def _process_rois(self, frame: Frame, previous_frame: Frame) -> list[Detection]:
        detectors, parameters = list(self._roi_start_times_s), self._parameters
        for detector in detectors:
            bgr = detector.append_frame(frame)
            if _is_inference_due(detector, frame, parameters.candidate_interval_s):
                # A weak candidate that lasts from one standby frame to the next is no passer-by.
                min_score = 0.0 if self._is_standby_frame else self._standby_parameters.roi_wake_score
                if self._run_roi_inference(detector, frame, bgr, min_score) and self._is_standby_frame:
                    self._roi_start_times_s[detector] = frame.timestamp_s  # its lifetime counts at the full rate
                if not _should_keep_roi(detector, frame.timestamp_s - self._roi_start_times_s[detector], parameters):
                    del self._roi_start_times_s[detector]
        if self._is_standby_frame:
            self._search_in_standby(frame, previous_frame)
        elif self._can_start_roi(detectors) and (new_detector := self._propose_roi(frame, detectors)):
            new_detector.append_frame(frame)
            self._roi_start_times_s[new_detector] = frame.timestamp_s
        return [detection for detector in detectors for detection in detector.detections]

    def _can_start_roi(self, detectors: list[RegionDetector]) -> bool:
        return len(detectors) < self._parameters.max_roi_count and all(map(_is_in_prealarm, detectors))

    def _search_in_standby(self, frame: Frame, previous_frame: Frame) -> None:
        """Examine `roi_count` ROIs, with `previous_frame` as their motion history. Keep the first new candidate."""
        for _ in range(self._standby_parameters.roi_count):
            detectors = list(self._roi_start_times_s)
            if len(detectors) >= self._parameters.max_roi_count:
                return
            if not (detector := self._propose_roi(frame, detectors)):
                continue
            detector.append_frame(previous_frame)
            bgr = detector.append_frame(frame)
            has_increase = self._run_roi_inference(detector, frame, bgr, self._standby_parameters.roi_wake_score)
            # A weak candidate is examined again in the next frame, if that leaves room for the search.
            has_room = len(detectors) < self._parameters.max_roi_count // 2
            if has_increase or (has_room and _has_candidate(detector, self._parameters)):
                self._roi_start_times_s[detector] = frame.timestamp_s
            if has_increase:
                return

    def _run_roi_inference(self, detector: RegionDetector, frame: Frame, bgr: Image, min_score: float) -> bool:
        """Return whether the score exceeds `min_score` and the baseline of the full-frame cell at the ROI's centre."""
        max_score = self._run_inference(detector, frame, bgr).max()
        width, height = self._full_frame_detector.size_wh
        scores = np.zeros((height // CELL_PX, width // CELL_PX), np.float32)
        x, y = detector.box.centre
        scores[int(y * scores.shape[0]), int(x * scores.shape[1])] = max_score
        has_increase = self._roi_baseline.detect_increase(frame.timestamp_s, dilate_scores(scores, 1), min_score)
        self.has_score_increase |= has_increase
        return has_increase

    def _propose_roi(self, frame: Frame, active_detectors: list[RegionDetector]) -> RegionDetector | None:
        """Return a new detector on the gate's next proposal, unless one of `active_detectors` covers it."""
        native_zoom = math.sqrt(math.prod(frame.size_wh) / math.prod(self._full_frame_detector.size_wh))
        if native_zoom < self._parameters.min_roi_zoom:
            return None
        proposal = self._motion_gate.propose_roi(frame.timestamp_s, self._full_frame_detector.flame_logits)
        if not proposal or any(detector.box.contains_point(*proposal.centre_xy) for detector in active_detectors):
            return None
        zoom = min(native_zoom, self._parameters.max_roi_zoom, self._parameters.max_peak_px / proposal.side_px)
        extent = _ROI_PX * native_zoom / zoom / np.array(frame.size_wh)
        top_left = np.clip(proposal.centre_xy - extent / 2, 0, 1 - extent)
        box = Box(*top_left.tolist(), *(top_left + extent).tolist())
        rows, columns = (
            np.linspace(axis.start, axis.stop - 1, _ROI_PX, dtype=int) for axis in box.to_slices(ZONE_RASTER_WH)
        )
        detection_mask = self._flame_mask[np.ix_(rows, columns)]
        return RegionDetector(self._roi_ensemble, ("flame",), box, (_ROI_PX, _ROI_PX), detection_mask)
