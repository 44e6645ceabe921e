"""Decides whether a camera can still detect a fire. It does no I/O and receives the time as a parameter."""

import threading
from collections import Counter, deque
from typing import Literal, NamedTuple

from emberwatch.cameras.camera import ConnectionState
from emberwatch.cameras.frozen import FrozenFrameDetector
from emberwatch.cameras.source import CapturedFrame
from emberwatch.cameras.stream_delay import StreamDelayMonitor
from emberwatch.cameras.tamper import (
    MAX_OCCLUDED_FRACTION,
    MAX_SATURATED_FRACTION,
    MIN_LIT_FRACTION,
    MIN_RELATIVE_SHARPNESS,
    ImageStatistics,
    TamperDetector,
    TamperState,
    TamperType,
)
from emberwatch.core.detection import Detection
from emberwatch.core.standby import STANDBY_INTERVAL_S

# These spellings are public: they appear in events, MQTT messages and metric labels.
CameraFaultType = Literal[
    "no_video", "frozen", "delayed", "covered", "blurred", "dazzled", "moved", "too_dark", "too_slow", "smeared"
]

_IMAGE_CHECK_INTERVAL_S = 2.0
_FIRST_FRAME_TIMEOUT_S = 25.0
# A smoke score accumulated from corrupted frames needs this long to decay.
_SMOKE_SUPPRESSION_S = 5.0
_MAX_NIGHT_DURATION_S = 24 * 3600.0
_MIN_DAYLIGHT_INTENSITY = 80
_MIN_REFERENCE_SAVE_INTERVAL_S = 600.0


class _Debouncer:
    """Activates once faulty time, less half the healthy time, reaches `delay_s`.

    It deactivates after a continuous healthy period of `delay_s` / 4.
    """

    def __init__(self, delay_s: float) -> None:
        self.active = False
        self._delay_s = delay_s
        self._faulty_s = self._healthy_s = 0.0

    def update(self, is_faulty: bool, elapsed_s: float) -> None:
        elapsed_s = min(elapsed_s, self._delay_s / 3)  # the first frame after an outage does not represent the outage
        self._healthy_s = 0.0 if is_faulty else self._healthy_s + elapsed_s
        self._faulty_s = max(self._faulty_s + (elapsed_s if is_faulty else -elapsed_s / 2), 0.0)
        if self.active and self._healthy_s >= self._delay_s / 4:
            self.active, self._faulty_s = False, 0.0
        self.active |= self._faulty_s >= self._delay_s


class _HealthSnapshot(NamedTuple):
    """The state after the latest analysed frame. It is replaced as a whole, so other threads read it without a lock."""

    last_analysis_s: float
    is_late: bool = False
    is_frozen: bool = False
    is_delayed: bool = False
    needs_reconnect: bool = False
    has_packet_loss: bool = False
    tamper_type: TamperType | None = None


class CameraHealthMonitor:
    """Tracks the faults of one camera, starting at the monotonic time `now_s`.

    For a lookout, pass its frame interval as `lookout_interval_s`: the limits then scale with it, and night is not a
    fault.

    The inference thread owns the state: only it calls `update` and `suppress_smoke_after_corruption`. Any thread may
    call `request_reference_reset`, and may read `get_faults` and the properties, which have no side effects.
    """

    def __init__(self, now_s: float, lookout_interval_s: float | None = None) -> None:
        interval_s = lookout_interval_s or 0.0
        self._is_lookout = lookout_interval_s is not None
        self._started_s = now_s
        self._frame_timeout_s = 10 + 2 * interval_s
        self._frozen_timeout_s = 16 + 3 * interval_s
        self._max_analysis_gap_s = 1.2 + 1.5 * interval_s
        self._max_frame_age_s = 1 + interval_s / 2
        self._latency_debouncer = _Debouncer(10 + 3 * interval_s)
        self._corruption_debouncer = _Debouncer(20 + 3 * interval_s)
        self._tamper_debouncer = _Debouncer(30 + 4 * interval_s)
        self._tamper_detector = TamperDetector()
        self._recent_tamper_types: deque[TamperType] = deque(maxlen=9)
        self._frozen_frame_detector = FrozenFrameDetector(self._frozen_timeout_s)
        self._delay_monitor = StreamDelayMonitor()
        self._tamper_state = TamperState()
        self._last_analysis_s: float | None = None
        self._last_image_check_s = self._last_corruption_s = self._last_tamper_state_s = float("-inf")
        self._night_duration_s = self._last_brightness = 0.0
        self._reference_reset_requested = threading.Event()
        self._snapshot = _HealthSnapshot(last_analysis_s=now_s)
        self._fault_messages = self._format_fault_messages()

    @property
    def needs_reconnect(self) -> bool:
        """Whether the video is frozen or behind real time, which a new connection often cures."""
        return self._snapshot.needs_reconnect

    @property
    def tamper_state(self) -> TamperState:
        """The state to store. It is a new object only when the fault has changed or the reference has drifted."""
        return self._tamper_state

    def restore_tamper_state(self, state: TamperState) -> None:
        """Continue from the previous run's `state`, whose fault is active at once. Call this before `update`."""
        self._tamper_state, self._tamper_detector = state, TamperDetector(state.reference)
        if state.tamper_type:
            self._tamper_debouncer.active = True
            self._recent_tamper_types.append(state.tamper_type)
            self._snapshot = self._snapshot._replace(tamper_type=state.tamper_type)

    def update(
        self, now_s: float, captured: CapturedFrame, detections: list[Detection], is_in_standby: bool = False
    ) -> None:
        """Record that `captured` was analysed at `now_s`. Smoke in `detections` triggers an extra corruption check.

        `is_in_standby` is whether the frame was requested at STANDBY_INTERVAL_S.
        """
        if self._reference_reset_requested.is_set():
            self._reference_reset_requested.clear()
            self._tamper_detector = TamperDetector()
        gap_s = 0.0 if self._last_analysis_s is None else now_s - self._last_analysis_s
        self._last_analysis_s = now_s
        standby_s = STANDBY_INTERVAL_S if is_in_standby or captured.is_throttled else 0.0
        is_late = (
            gap_s > self._max_analysis_gap_s + standby_s
            or now_s - captured.arrived_s > self._max_frame_age_s + standby_s / 2
        )
        self._latency_debouncer.update(is_late, gap_s)
        self._delay_monitor.update(now_s, captured.delay_s)
        if any(detection.confirmed for detection in detections):
            self._frozen_frame_detector.record_fire()
        corrupted = captured.corrupted
        since_image_check_s = now_s - self._last_image_check_s
        image_check_due = is_in_standby or since_image_check_s >= _IMAGE_CHECK_INTERVAL_S
        if image_check_due or any(detection.kind == "smoke" for detection in detections):
            corrupted = corrupted or self._tamper_detector.has_new_streaks(captured.frame)
        if image_check_due:
            if since_image_check_s > self._frame_timeout_s:  # night may have fallen during the outage
                self._last_brightness = 0.0
            elapsed_s = min(since_image_check_s, self._frame_timeout_s / 2)
            self._check_image(ImageStatistics(captured.frame), captured.key_frame_s, elapsed_s, corrupted)
            self._last_image_check_s = now_s
        if corrupted or captured.follows_packet_loss:
            self._last_corruption_s = now_s
        self._corruption_debouncer.update(self._is_smoke_suppressed(now_s), gap_s)
        is_tampered, is_frozen = self._tamper_debouncer.active, self._frozen_frame_detector.is_frozen
        tamper_type = Counter(self._recent_tamper_types).most_common(1)[0][0] if is_tampered else None
        self._update_tamper_state(now_s, tamper_type)
        self._snapshot = _HealthSnapshot(
            last_analysis_s=now_s,
            is_late=self._latency_debouncer.active,
            is_frozen=is_frozen,
            is_delayed=self._delay_monitor.is_faulty,
            needs_reconnect=is_frozen or self._delay_monitor.needs_reconnect,
            has_packet_loss=self._corruption_debouncer.active,
            tamper_type=tamper_type,
        )

    def suppress_smoke_after_corruption(self, now_s: float, detections: list[Detection]) -> list[Detection]:
        """Return `detections` without smoke if `update` found a corrupted frame within 5 s before `now_s`.

        Concealment artefacts resemble smoke but not flame. The service applies this filter and `scan` does not.
        """
        if not self._is_smoke_suppressed(now_s):
            return detections
        return [detection for detection in detections if detection.kind != "smoke"]

    def get_faults(self, now_s: float, connection_state: ConnectionState) -> dict[CameraFaultType, str]:
        """Return the message of each fault that is active at `now_s`, by fault type."""
        snapshot = self._snapshot
        last_frame_s, timeout_s = connection_state.last_frame_s, self._frame_timeout_s
        if last_frame_s is None:
            # A lookout requests its first frame immediately, so this timeout need not span whole intervals.
            last_frame_s, timeout_s = self._started_s, min(timeout_s, _FIRST_FRAME_TIMEOUT_S)
        no_video = now_s - last_frame_s > timeout_s
        # Frames arrive but are not analysed, because the board is overloaded or the model fails.
        analysed_s = snapshot.last_analysis_s
        stalled = now_s - analysed_s > self._frame_timeout_s and last_frame_s - analysed_s > self._max_frame_age_s
        is_active: dict[CameraFaultType, bool] = {
            "too_slow": (snapshot.is_late or stalled) and not no_video,
            "frozen": snapshot.is_frozen,
            "delayed": snapshot.is_delayed,
            "smeared": snapshot.has_packet_loss,
        }
        if snapshot.tamper_type:
            is_active[snapshot.tamper_type] = True
        faults = {fault_type: self._fault_messages[fault_type] for fault_type, active in is_active.items() if active}
        if no_video:
            cause = f": {connection_state.error_message}" if connection_state.error_message else ""
            return {"no_video": f"no video for more than {timeout_s:g} s{cause}", **faults}
        return faults

    def request_reference_reset(self) -> None:
        """Make the next `update` learn the current view as the new reference."""
        self._reference_reset_requested.set()

    def _format_fault_messages(self) -> dict[CameraFaultType, str]:
        """The messages quote limits and not measurements, so that they do not change while a fault is active."""
        return {
            "frozen": f"the video is frozen: the image has not changed for {self._frozen_timeout_s:g} s",
            "delayed": (
                f"the video keeps falling over {self._delay_monitor.max_delay_s:g} s behind real time; "
                "lower the camera's bit rate, or improve its network link"
            ),
            "covered": (
                f"the view is blocked: over {MAX_OCCLUDED_FRACTION:.0%} of it shows no detail; "
                "check for a covered lens, fog, smoke or total darkness"
            ),
            "blurred": (
                f"the image is blurred: its sharpness is low, or under {MIN_RELATIVE_SHARPNESS:.0%} of normal; "
                "clean or focus the lens"
            ),
            "dazzled": (
                f"the image is overexposed: over {MAX_SATURATED_FRACTION / 2:.0%} of it is white; "
                "check for a light shining into the lens"
            ),
            "moved": (
                "the camera has moved: the view has shifted by over 3% of its width; "
                "turn it back, or check its zones and run `emberwatch accept-view`"
            ),
            "too_dark": (
                f"the image is too dark to detect smoke: under {MIN_LIT_FRACTION:.0%} of it is lit; "
                "flame is still detected unless the lens is covered"
            ),
            "too_slow": (
                f"analysis is too slow: frames are analysed over {self._max_analysis_gap_s:g} s apart "
                f"or over {self._max_frame_age_s:g} s late"
            ),
            "smeared": (
                f"packet loss is corrupting the video: smoke is ignored for {_SMOKE_SUPPRESSION_S:g} s "
                "after each corrupted frame; flame is still detected"
            ),
        }

    def _is_smoke_suppressed(self, now_s: float) -> bool:
        return now_s - self._last_corruption_s < _SMOKE_SUPPRESSION_S

    def _update_tamper_state(self, now_s: float, tamper_type: TamperType | None) -> None:
        reference, (stored_reference, stored_type) = self._tamper_detector.reference, self._tamper_state
        is_outdated = tamper_type != stored_type or (reference is None) != (stored_reference is None)
        if reference and stored_reference and now_s - self._last_tamper_state_s >= _MIN_REFERENCE_SAVE_INTERVAL_S:
            self._last_tamper_state_s = now_s
            is_outdated |= reference.has_drifted_from(stored_reference)
        if is_outdated:
            self._tamper_state = TamperState(reference, tamper_type)

    def _detect_nightfall(self, statistics: ImageStatistics, elapsed_s: float) -> bool:
        """Return whether it is night. Darkness that starts abruptly or outlasts a day is a covered lens."""
        follows_daylight = self._last_brightness >= _MIN_DAYLIGHT_INTENSITY
        self._last_brightness = statistics.brightness
        self._night_duration_s = self._night_duration_s + elapsed_s if statistics.is_night else 0.0
        if follows_daylight and statistics.is_dark:
            self._night_duration_s = _MAX_NIGHT_DURATION_S
        return 0 < self._night_duration_s < _MAX_NIGHT_DURATION_S

    def _check_image(
        self, statistics: ImageStatistics, key_frame_s: float | None, elapsed_s: float, corrupted: bool
    ) -> None:
        # A black or white image can repeat exactly on a working camera, and has its own fault type.
        if statistics.is_blank:
            self._frozen_frame_detector.record_blank_image()
        elif not (corrupted and self._frozen_frame_detector.is_frozen):  # artefacts are no sign of recovery
            self._frozen_frame_detector.update(statistics.grey, key_frame_s, elapsed_s)
        if corrupted:
            return
        tamper_type = self._tamper_detector.detect_tampering(statistics, elapsed_s)
        if self._is_lookout and self._detect_nightfall(statistics, elapsed_s):
            if self._tamper_debouncer.active:
                return  # the night hides the cause of a fault, but does not end it
            tamper_type = None
        if tamper_type:
            self._recent_tamper_types.append(tamper_type)
        self._tamper_debouncer.update(tamper_type is not None, elapsed_s)
