"""Per-camera state: the detector's specification, health monitoring and the pre-event buffer."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

# np.unique and np.median import this on first use, which would make the first alarm wait for the disk.
import numpy.ma  # noqa: F401

from emberwatch.cameras.camera import Camera
from emberwatch.cameras.health import CameraHealthMonitor
from emberwatch.cameras.key_frames import KeyFrameIntervalEstimator
from emberwatch.cameras.shared_view import ViewSampler, VoterSignature
from emberwatch.cameras.source import CapturedFrame, DecodePriority
from emberwatch.cameras.tamper import TamperState
from emberwatch.config.camera import FIRE_CLASSES_BY_WATCH_MODE
from emberwatch.core.detection import FIRE_CLASSES, PREALARM_THRESHOLD, Detection, VerifierStatus
from emberwatch.core.geometry import Box
from emberwatch.core.options import DetectorOptions
from emberwatch.core.standby import is_standby_interval
from emberwatch.core.zones import Zones
from emberwatch.detectors.verifier.nuisance import NuisanceSet
from emberwatch.detectors.warehouse.score_maps import REPORTING_THRESHOLD
from emberwatch.inference.model import Model
from emberwatch.journal.recording import PreEventBuffer, RecordedFrame, encode_frame
from emberwatch.panel.state import AlarmSignal, FaultKey
from emberwatch.service.overrides import DetectorOverrides
from emberwatch.service.status import CameraStatus, LatestFrame

MODEL_FAULT_HOLD_S = 10.0  # so that an intermittent failure is one fault, not many
_FULL_RATE_REQUEST_S = 3.0
_IDLE_ENCODE_INTERVAL_S = 0.99  # encoding a JPEG costs as much as analysing a static frame
_FULL_RATE_MIN_SCORE = 0.1  # from this normalised score every frame is encoded, because `adapt` needs the flicker


@dataclass(frozen=True)
class DetectorSpec:
    """The arguments of a detector. Assigning a new spec to a channel makes the inference worker rebuild it."""

    options: DetectorOptions
    zones: Zones
    model: Model

    @cached_property
    def is_fully_masked(self) -> bool:
        """Whether the zones leave nothing to detect. Some baselines detect only one fire class."""
        baseline_classes = self.model.thresholds.get("video", ()) if self.options.method != "default" else ()
        return self.zones.masks_everything([name for name in FIRE_CLASSES if name in baseline_classes] or FIRE_CLASSES)

    def apply_overrides(self, overrides: DetectorOverrides) -> "DetectorSpec":
        """Return this spec with the sensitivity and the zone modes of `overrides`."""
        zones = [
            replace(zone, fire_classes=frozenset(FIRE_CLASSES_BY_WATCH_MODE[overrides.zone_watch[zone.name]]))
            if zone.name in overrides.zone_watch
            else zone
            for zone in self.zones.zones
        ]
        options = replace(self.options, sensitivity=overrides.sensitivity or self.options.sensitivity)
        return replace(self, options=options, zones=Zones(zones) if overrides.zone_watch else self.zones)


@dataclass(frozen=True)
class InferenceResult:
    """The message that the inference worker sends to the control loop for each frame."""

    channel: "CameraChannel"
    signals: tuple[AlarmSignal, ...]
    recorded_frame: RecordedFrame
    model_checksum: str
    voter_signature: VoterSignature | None = None  # of some frames, if the camera votes together with another


@dataclass(frozen=True)
class _DetectorFailure:
    message: str
    time_s: float
    frame_count: int  # frames analysed before the failure


class CameraChannel:
    """Each attribute has one writer and holds an immutable value, so readers need no lock.

    - The inference thread sets `interval_s` and `verifier_status`, and calls `update_decode_priority`,
      `record_result` and `record_exception`.
    - The control loop owns `pre_event_buffer`, `overrides` and `nuisances`, and calls `record_timeout`,
      `reconnect_if_stale`, `reset_tamper_reference` and `pop_unsaved_tamper_state`.
    - The service replaces `detector_spec`, under its reconfiguration lock.
    - Any thread may call `request_full_rate`: whichever write is last, the time is about the same.

    `get_faults` and `get_status` have no side effects.
    """

    def __init__(
        self,
        camera: Camera,
        detector_spec: DetectorSpec,
        health_monitor: CameraHealthMonitor,
        sampling_interval_s: float | None,
        view_sampler: ViewSampler | None = None,
    ) -> None:
        self.name = camera.settings.name
        self.camera = camera
        self.detector_spec = detector_spec
        self.overrides = DetectorOverrides()  # from schedules and zone isolations
        self.nuisances: NuisanceSet | None = None
        self._active_spec_cache = detector_spec, self.overrides, detector_spec
        self._active_spec_lock = threading.Lock()
        self.sampling_interval_s = sampling_interval_s  # None for continuous video
        pre_event_s, post_event_s = (
            (10 * sampling_interval_s, 2 * sampling_interval_s) if sampling_interval_s else (10.0, 5.0)
        )
        self.pre_event_buffer = PreEventBuffer(pre_event_s, post_event_s)
        self.latest_frame: LatestFrame | None = None
        self.interval_s = 0.0
        self.viewed_until_s = self.drilled_until_s = float("-inf")
        self.verifier_status = VerifierStatus("off")
        self._frame_count = 0
        self._key_frame_estimator = KeyFrameIntervalEstimator()
        self._last_exception: _DetectorFailure | None = None
        self._last_timeout: _DetectorFailure | None = None
        self._last_encoded_s = float("-inf")
        self._health_monitor = health_monitor
        self._saved_tamper_state = health_monitor.tamper_state
        self._view_sampler = view_sampler

    @property
    def active_spec(self) -> DetectorSpec:
        """`detector_spec` with `overrides` applied. It stays the same object until either changes."""
        with self._active_spec_lock:
            spec, overrides = self.detector_spec, self.overrides
            if spec is not self._active_spec_cache[0] or overrides != self._active_spec_cache[1]:
                self._active_spec_cache = spec, overrides, spec.apply_overrides(overrides)
            return self._active_spec_cache[2]

    @property
    def is_failing(self) -> bool:
        """Whether the detector has failed since its last result."""
        failure = self._get_last_failure()
        return failure is not None and failure.frame_count == self._frame_count

    def record_result(
        self, now_s: float, captured: CapturedFrame, detections: list[Detection], spec: DetectorSpec
    ) -> InferenceResult:
        """Record the `detections` that the detector built from `spec` returned for `captured`."""
        frame = captured.frame
        self._health_monitor.update(now_s, captured, detections, is_standby_interval(self.interval_s))
        detections = self._health_monitor.suppress_smoke_after_corruption(now_s, detections)
        jpeg = None
        has_candidate = any(detection.normalised_score >= _FULL_RATE_MIN_SCORE for detection in detections)
        if has_candidate or frame.timestamp_s - self._last_encoded_s >= _IDLE_ENCODE_INTERVAL_S:
            jpeg, self._last_encoded_s = encode_frame(frame), frame.timestamp_s
        self.latest_frame = LatestFrame(frame, tuple(detections), captured.arrived_s - captured.delay_s, now_s)
        self._frame_count += 1
        self._key_frame_estimator.update(captured)
        signals = tuple(_create_alarm_signals(detections, spec.zones))
        recorded_frame = RecordedFrame(frame.timestamp_s, tuple(detections), jpeg)
        signature = self._view_sampler.sample_frame(now_s, frame, detections) if self._view_sampler else None
        return InferenceResult(self, signals, recorded_frame, spec.model.checksum, signature)

    def update_decode_priority(self, requested_interval_s: float) -> None:
        """Set the camera's priority from its latest detections, and the interval that its detector requests."""
        detections = self.latest_frame.detections if self.latest_frame else ()
        if self.sampling_interval_s or is_standby_interval(requested_interval_s):
            self.camera.priority = DecodePriority.NORMAL
        elif any(detection.confirmed for detection in detections):
            self.camera.priority = DecodePriority.ALARM
        elif any(detection.normalised_score >= REPORTING_THRESHOLD for detection in detections):
            self.camera.priority = DecodePriority.CANDIDATE
        else:
            has_standby = self.detector_spec.options.method == "default"
            self.camera.priority = DecodePriority.WAKE_UP if has_standby else DecodePriority.NORMAL

    def request_full_rate(self, now_s: float, is_drill: bool) -> None:
        """Ask for frames at the full rate for the next few seconds, although the detector may be in standby."""
        if is_drill:
            self.drilled_until_s = now_s + _FULL_RATE_REQUEST_S
        else:
            self.viewed_until_s = now_s + _FULL_RATE_REQUEST_S

    def record_exception(self, now_s: float, error: Exception) -> None:
        """Raise the `model` fault because the detector raised `error`."""
        self._last_exception = _DetectorFailure(f"the detector failed: {error}", now_s, self._frame_count)

    def record_timeout(self, now_s: float, timeout_s: float) -> None:
        """Raise the `model` fault because the detector did not return within `timeout_s`."""
        self._last_timeout = _DetectorFailure(f"the detector timed out after {timeout_s:g} s", now_s, self._frame_count)

    def reconnect_if_stale(self) -> None:
        """Ask a frozen or delayed camera to reconnect, which often restores its video."""
        if self._health_monitor.needs_reconnect:
            self.camera.request_reconnect()

    def reset_tamper_reference(self) -> None:
        """Accept the camera's view as its reference from the next frame on."""
        self._health_monitor.request_reference_reset()

    def pop_unsaved_tamper_state(self) -> TamperState | None:
        """Return the state that must survive a restart, if it has changed since the last call."""
        saved_state, self._saved_tamper_state = self._saved_tamper_state, self._health_monitor.tamper_state
        return None if saved_state is self._saved_tamper_state else self._saved_tamper_state

    def get_faults(self, now_s: float) -> dict[FaultKey, str]:
        """Return the active faults of the camera and its detector, with their descriptions."""
        camera_faults = self._health_monitor.get_faults(now_s, self.camera.connection_state)
        faults: dict[FaultKey, str] = {(self.name, fault_type): detail for fault_type, detail in camera_faults.items()}
        failure, latest_frame = self._get_last_failure(), self.latest_frame
        if failure and (latest_frame is None or latest_frame.analysed_s - failure.time_s < MODEL_FAULT_HOLD_S):
            faults.pop((self.name, "too_slow"), None)  # only a consequence of the failure
            faults[self.name, "model"] = failure.message
        if (verifier := self.verifier_status).state == "failed":
            faults[self.name, "verifier"] = f"{verifier.detail}; fire is still detected, with more false alarms"
        if self.active_spec.is_fully_masked:
            faults[self.name, "masked"] = "its zones mask the whole image, so it cannot detect a fire"
        return faults

    def get_status(self, now_s: float, scheduled: DetectorOverrides) -> CameraStatus:
        """Return the camera's status at `now_s`. `scheduled` is what its schedules change at that time."""
        frame_age_s = max(now_s - self.latest_frame.arrived_s, 0.0) if self.latest_frame else None
        source, model_checksum = self.camera.settings.redacted_source, self.detector_spec.model.checksum
        return CameraStatus(
            self.name,
            source,
            self._frame_count,
            frame_age_s,
            self.interval_s,
            model_checksum,
            self.verifier_status.state,
            scheduled,
            size_wh=self.latest_frame.frame.size_wh if self.latest_frame else None,
            key_frame_interval_s=self._key_frame_estimator.interval_s,
        )

    def _get_last_failure(self) -> _DetectorFailure | None:
        failures = [failure for failure in (self._last_exception, self._last_timeout) if failure]
        return max(failures, key=lambda failure: (failure.frame_count, failure.time_s), default=None)


def _create_alarm_signals(detections: Sequence[Detection], zones: Zones) -> Iterator[AlarmSignal]:
    """Yield a signal for each detection at or above the pre-alarm threshold, strongest first."""
    for detection in sorted(detections, key=lambda detection: -detection.normalised_score):
        if detection.normalised_score >= PREALARM_THRESHOLD:
            score, *corners = (round(float(value), 4) for value in (detection.score, *detection.box))
            zone_names = tuple(zones.get_zone_names(detection.box, detection.kind))
            yield AlarmSignal(detection.kind, bool(detection.confirmed), zone_names, score, Box(*corners))
