"""Confirms or rejects a first-stage detector's candidates with the scene verifier."""

import logging
import math
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple

from emberwatch.core.detection import ALARM_THRESHOLD, Detection, Detector, FireClass, VerifierStatus
from emberwatch.core.frame import Frame
from emberwatch.core.geometry import FULL_FRAME, Box
from emberwatch.core.options import Sensitivity
from emberwatch.core.zones import Zones
from emberwatch.detectors.common.sensitivity import SensitivityMap, scale_alarm_threshold
from emberwatch.detectors.verifier.nuisance import NuisanceSet
from emberwatch.detectors.verifier.nuisance_filter import NuisanceFilter
from emberwatch.detectors.verifier.scene_verifier import RETRY_INTERVAL_S, SceneVerifier, VerifierResult
from emberwatch.detectors.verifier.track import CandidateSnapshot, CandidateTrack
from emberwatch.detectors.verifier.views import create_view_masks, crop_view, get_context_box, get_longer_side_px
from emberwatch.inference.image_encoder import InsufficientMemoryError

log = logging.getLogger(__name__)

_MAX_TRACK_COUNT = 64
_MIN_REUSE_IOU = 0.5
_THUMBNAIL_WH = (4, 4)


class _Request(NamedTuple):
    track: CandidateTrack
    snapshot: CandidateSnapshot
    future: "Future[VerifierResult]"


class VerifiedDetector:
    """A `Detector` whose scores are those of `first_stage`, fused with the verdicts of `verifier`.

    It has at most one request in flight. If the verifier fails or is late, the first stage's scores pass unchanged.
    """

    def __init__(self, first_stage: Detector, verifier: SceneVerifier, zones: Zones, sensitivity: Sensitivity) -> None:
        self._first_stage, self._verifier, self._parameters = first_stage, verifier, verifier.parameters
        self._alarm_threshold = scale_alarm_threshold(ALARM_THRESHOLD, sensitivity)
        self._sensitivity_map = SensitivityMap(zones, sensitivity)
        self._zones, self._masks = zones, create_view_masks(zones)
        self._nuisance_filter: NuisanceFilter | None = None
        self._tracks: list[CandidateTrack] = []
        self._request: _Request | None = None
        self._latest_sample: _Request | None = None
        self._frame_logits: dict[FireClass, tuple[float, float]] = {}  # (timestamp_s, logit)
        self._retry_s = self._previous_timestamp_s = float("-inf")
        self.verifier_status = VerifierStatus("ready")
        # A live camera reports a broken encoder at once. A recording without candidates never loads it.
        self._opening = verifier.submit_open() if verifier.executor else None

    @property
    def interval_s(self) -> float:
        return self._first_stage.interval_s

    @property
    def _is_encoder_usable(self) -> bool:
        return self.verifier_status.state not in ("failed", "insufficient_memory")

    @property
    def _intended_fire_regions(self) -> list[Box]:
        """A view that includes one of these has a high logit, whatever the candidate is."""
        return self._nuisance_filter.fire_regions if self._nuisance_filter else []

    def set_nuisances(self, nuisances: NuisanceSet | None) -> None:
        """Suppress the candidates that match `nuisances` from the next frame on. Repeating a call has no effect."""
        if nuisances is None:
            self._nuisance_filter = None
        elif not self._nuisance_filter or self._nuisance_filter.nuisances is not nuisances:
            self._nuisance_filter = NuisanceFilter(nuisances, self._zones)

    def process_frame(self, frame: Frame) -> list[Detection]:
        """Return the first stage's detections in `frame`, with verified normalised scores."""
        timestamp_s = frame.timestamp_s
        detections = self._first_stage.process_frame(frame)
        if self._nuisance_filter and self._is_encoder_usable:
            detections = self._nuisance_filter.filter_detections(frame, detections)
        tracks = self._update_tracks(timestamp_s, detections)
        self._collect_results(timestamp_s)
        if not self._is_encoder_usable:
            if timestamp_s >= self._retry_s and not self._opening:
                self._opening = self._verifier.submit_open()
            return detections
        self._request_sample(frame, tracks)
        return [self._apply_verdict(timestamp_s, track, detections) for track in tracks]

    def detect_in_image(self, frame: Frame) -> list[Detection]:
        """Return the first stage's detections in the single image `frame`, which are not verified."""
        return self._first_stage.detect_in_image(frame)

    def _update_tracks(self, timestamp_s: float, detections: list[Detection]) -> list[CandidateTrack]:
        """Return the track of each of `detections`, strongest first."""
        parameters, previous_timestamp_s = self._parameters, self._previous_timestamp_s
        self._previous_timestamp_s = timestamp_s
        # Only rejections are remembered for long: an old acceptance would confirm whatever passes there next.
        unmatched = [
            track
            for track in self._tracks
            if track.last_seen_s == previous_timestamp_s
            or timestamp_s - track.last_seen_s
            < (parameters.timeout_s if track.is_accepted else parameters.track_lifetime_s)
        ]
        matched = []
        for detection in sorted(detections, key=lambda detection: -detection.normalised_score):
            overlaps = {
                track: track.detection.box.compute_iou(detection.box)
                for track in unmatched
                if track.detection.kind == detection.kind and track.detection.box.overlaps(detection.box)
            }
            if overlaps:
                unmatched.remove(track := max(overlaps, key=overlaps.__getitem__))
                if track.last_seen_s < previous_timestamp_s:
                    track.resume(timestamp_s)
                track.detection, track.last_seen_s = detection, timestamp_s
            else:
                track = CandidateTrack(detection, timestamp_s, parameters)
            matched.append(track)
        self._tracks = (matched + unmatched)[:_MAX_TRACK_COUNT]
        return matched

    def _is_candidate(self, track: CandidateTrack) -> bool:
        return track.detection.normalised_score >= self._parameters.min_candidate_score

    def _collect_results(self, timestamp_s: float) -> None:
        if self._opening and self._opening.done():
            self._record_outcome(timestamp_s, self._opening.exception())
            self._opening = None
        if self._request is None:
            return
        track, snapshot, future = self._request
        waited_s = timestamp_s - snapshot.timestamp_s
        if future.done() and waited_s >= self._parameters.latency_s:
            request, self._request = self._request, None
            if self.verifier_status.state != "slow" or waited_s <= self._parameters.timeout_s or future.exception():
                self._record_outcome(timestamp_s, future.exception())
            if not future.exception():
                self._latest_sample, result = request, future.result()
                track.add_sample(snapshot, result.logit)
                for fire_class, mask in self._masks.items():
                    if result.new_frame_logit is not None and mask is self._masks[snapshot.detection.kind]:
                        self._frame_logits[fire_class] = snapshot.timestamp_s, result.new_frame_logit
        elif waited_s > self._parameters.timeout_s:
            self.verifier_status = VerifierStatus("slow", f"a sample took over {self._parameters.timeout_s:g} s")

    def _record_outcome(self, timestamp_s: float, error: BaseException | None) -> None:
        status = VerifierStatus("ready")
        if error:
            is_too_large = isinstance(error, InsufficientMemoryError)
            status = VerifierStatus("insufficient_memory" if is_too_large else "failed", str(error))
        if error and status != self.verifier_status:
            log.warning("the scene verifier is unavailable, so the first stage alarms by itself: %s", error)
        if not error and self.verifier_status.state == "failed":
            self._tracks.clear()  # their timeouts ran out during the failure
        self.verifier_status, self._retry_s = status, timestamp_s + RETRY_INTERVAL_S

    def _request_sample(self, frame: Frame, tracks: list[CandidateTrack]) -> None:
        candidates = [
            track
            for track in tracks
            if self._is_candidate(track) and not (track.is_accepted and track.detection.confirmed)
        ]
        for track in tracks:
            if track not in candidates:
                track.resume(frame.timestamp_s)
            elif track.snapshot and not track.is_accepted:
                thumbnail = crop_view(frame, track.snapshot.crop_box, self._masks[track.detection.kind], _THUMBNAIL_WH)
                track.check_for_change(frame.timestamp_s, thumbnail)
        due_tracks = [track for track in candidates if track.is_sample_due(frame.timestamp_s)]
        # A confirmed candidate that is close to its timeout would otherwise alarm unverified.
        for track in sorted(due_tracks, key=lambda track: (not track.detection.confirmed, track.sample_due_s)):
            if self._request:
                break
            snapshot = self._take_snapshot(frame, track.detection)
            if not self._reuse_latest_sample(track, snapshot):
                self._request = _Request(track, snapshot, self._submit_views(frame, snapshot))

    def _take_snapshot(self, frame: Frame, detection: Detection) -> CandidateSnapshot:
        parameters = self._parameters
        is_tiny = get_longer_side_px(detection.box, frame.size_wh) < parameters.tiny_fraction * max(frame.size_wh)
        min_fraction = parameters.tiny_crop_fraction if is_tiny else parameters.min_crop_fraction
        crop_box = get_context_box(detection.box, frame.size_wh, parameters.crop_scale, min_fraction)
        thumbnail = crop_view(frame, crop_box, self._masks[detection.kind], _THUMBNAIL_WH)
        required_logit = parameters.compute_required_logit(detection.normalised_score, self._get_threshold(detection))
        if is_tiny and detection.confirmed:
            required_logit = min(required_logit, parameters.tiny_logit_threshold)
        return CandidateSnapshot(frame.timestamp_s, detection, crop_box, thumbnail, is_tiny, required_logit)

    def _get_threshold(self, detection: Detection) -> float:
        """Return the fused score that confirms `detection`, which depends on the sensitivity of its zone."""
        return self._alarm_threshold * self._sensitivity_map.get_box_ratio(detection.box)

    def _reuse_latest_sample(self, track: CandidateTrack, snapshot: CandidateSnapshot) -> bool:
        """Give `track` another track's fresh sample of much the same crop, as one fire often has several tracks."""
        latest = self._latest_sample
        if (
            latest is None
            or snapshot.timestamp_s - latest.snapshot.timestamp_s > self._parameters.max_reuse_age_s
            or (track.snapshot and track.snapshot.timestamp_s >= latest.snapshot.timestamp_s)
            or self._masks[snapshot.detection.kind] is not self._masks[latest.snapshot.detection.kind]
            or snapshot.crop_box.compute_iou(latest.snapshot.crop_box) < _MIN_REUSE_IOU
        ):
            return False
        track.add_sample(snapshot, latest.future.result().logit)
        return True

    def _submit_views(self, frame: Frame, snapshot: CandidateSnapshot) -> "Future[VerifierResult]":
        mask = self._masks[snapshot.detection.kind]
        crop = crop_view(frame, snapshot.crop_box, mask)
        if snapshot.is_tiny or self._intended_fire_regions:
            return self._verifier.submit_views(crop, None)
        encoded_s, frame_logit = self._frame_logits.get(snapshot.detection.kind, (-math.inf, 0.0))
        is_fresh = frame.timestamp_s - encoded_s <= self._parameters.max_reuse_age_s
        return self._verifier.submit_views(
            crop,
            frame_logit if is_fresh else crop_view(frame, FULL_FRAME, mask),
            snapshot.required_logit - self._parameters.crop_rejection_margin,
        )

    def _apply_verdict(self, timestamp_s: float, track: CandidateTrack, detections: list[Detection]) -> Detection:
        detection = track.detection
        # The verifier does not tell flame from smoke, so it must not promote weak flame within a plume of smoke.
        may_promote = (
            self._parameters.may_promote
            and self._is_candidate(track)
            and not (track.snapshot and any(map(track.snapshot.crop_box.overlaps, self._intended_fire_regions)))
            and not any(
                other.kind != detection.kind
                and other.normalised_score > detection.normalised_score
                and other.box.overlaps(detection.box)
                for other in detections
            )
        )
        alarm_threshold = self._get_threshold(detection)
        return replace(detection, normalised_score=track.update_score(timestamp_s, may_promote, alarm_threshold))
