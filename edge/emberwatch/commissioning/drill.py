"""Runs drills: renders a synthetic fire into copies of a camera's live frames, and passes them to a second detector.

This module sends nothing to the panel, so the synthetic fire cannot reach an output, an alert or a release vote, and
the live detector never misses a frame.
"""

import base64
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import cv2

from emberwatch.commissioning.drill_targets import DrillTarget, find_drill_targets
from emberwatch.config.camera import CameraSettings
from emberwatch.core.arrays import Image
from emberwatch.core.detection import Detection, FireClass, FrameRateLimiter
from emberwatch.core.errors import EmberwatchError
from emberwatch.core.frame import ArrayFrame, Frame
from emberwatch.core.geometry import FULL_FRAME
from emberwatch.core.resize import fit_size_to_area, get_size_wh, resize_image
from emberwatch.core.standby import is_standby_interval
from emberwatch.core.zones import Zones
from emberwatch.detectors.validation import validate_detections
from emberwatch.journal.recording import encode_jpeg
from emberwatch.media.overlay import draw_detections
from emberwatch.panel.event import Event
from emberwatch.service.api import ServiceApi

logger = logging.getLogger(__name__)
DrillOutcome = Literal["caught", "missed", "not_watched", "not_tested"]

_MIN_WIDTH_FRACTION, _MAX_WIDTH_FRACTION = 0.002, 0.5
_MAX_TIME_LIMIT_S = 1800.0
_WARM_UP_S = 2.0  # fire-free video, from which the detector learns the scene
_FRAME_TIMEOUT_S = 10.0  # in addition to three of the camera's analysis intervals
_POLL_INTERVAL_S = 0.02
_MAX_PIXEL_COUNT = 2560 * 1440  # bounds a drill's memory use on a small board
_SNAPSHOT_PIXEL_COUNT = 960 * 540


class DrillError(EmberwatchError):
    """A drill request was rejected."""


class _TrialAbortedError(Exception):
    """The trial cannot give a meaningful result. The message is the reason."""


@dataclass(frozen=True)
class DrillResult:
    """The result of one trial: one synthetic fire in one zone."""

    camera_name: str
    zone_name: str | None
    outcome: DrillOutcome
    reason: str | None = None
    fire_class: FireClass | None = None
    delay_s: float | None = None  # from ignition to the frame that would have raised the alarm
    peak_normalised_score: float | None = None  # 1 is the alarm threshold
    flame_width_px: int | None = None
    snapshot_base64: str | None = None  # the last frame, as JPEG

    def to_json(self) -> dict[str, Any]:
        """Return the control socket's reply, which `drill --json` prints without "picture"."""
        return {
            "camera": self.camera_name,
            "zone": self.zone_name,
            "result": self.outcome,
            "why": self.reason,
            "kind": self.fire_class,
            "delay_s": self.delay_s,
            "peak_evidence": self.peak_normalised_score,
            "width_px": self.flame_width_px,
            "picture": self.snapshot_base64,
            "fire": "drawn",
        }


class DrillRunner:
    """Handles the "drill_plan" and "drill" requests of `service`: one trial per request, on the request's thread.

    `sleep` takes seconds, and is called between polls for a new frame.
    """

    def __init__(self, service: ServiceApi, sleep: Callable[[float], object] = time.sleep) -> None:
        self._service = service
        self._sleep = sleep
        self._trial_lock = threading.Lock()
        service.register_request_handler("drill_plan", self._handle_plan_request)
        service.register_request_handler("drill", self._handle_trial_request)

    def _handle_plan_request(self, request: Mapping[str, Any], actor: str) -> list[dict[str, Any]]:
        """List every target with `limit_s`, its default time limit, and `slack_s`, a reply's maximum further delay."""
        config = self._service.config
        plan = []
        for camera in config.camera:
            interval_s = config.get_sampling_interval_s(camera) or 0.0
            timing = {"limit_s": max(10 * interval_s, 30.0), "slack_s": 9 * interval_s + 6 * _FRAME_TIMEOUT_S}
            plan += [{"camera": camera.name, "zone": zone_name, **timing} for zone_name in self._find_targets(camera)]
        return plan

    def _handle_trial_request(self, request: Mapping[str, Any], actor: str) -> dict[str, Any]:
        camera = {camera.name: camera for camera in self._service.config.camera}[request["camera"]]
        target = self._find_targets(camera)[request["zone"]]
        limit_s, width_fraction = float(request["limit_s"]), float(request["width"])
        if request.get("in_pixels"):
            latest = self._service.get_latest_frame(camera.name)
            width_fraction = width_fraction / latest.frame.size_wh[0] if latest else _MIN_WIDTH_FRACTION
        if not _MIN_WIDTH_FRACTION <= width_fraction <= _MAX_WIDTH_FRACTION:
            raise DrillError(
                f"the flame width should be {_MIN_WIDTH_FRACTION:.1%} to {_MAX_WIDTH_FRACTION:.0%} of the frame width, "
                f"not {width_fraction:.2%}"
            )
        if not 1 <= limit_s <= _MAX_TIME_LIMIT_S:
            raise DrillError(f"the time limit should be 1 to {_MAX_TIME_LIMIT_S:g} s, not {limit_s:g}")
        if not self._trial_lock.acquire(blocking=False):
            raise DrillError("another drill is running; an interrupted drill still completes its current zone")
        try:
            result = self._run_trial(camera, target, width_fraction, limit_s)
        except _TrialAbortedError as error:
            result = DrillResult(camera.name, target.zone_name, "not_tested", str(error))
        finally:
            self._trial_lock.release()
        location = f"{camera.name}, zone {target.zone_name}" if target.zone_name else camera.name
        logger.info("drill by %s, with a synthetic fire: %s: %s", actor, location, result.outcome)
        detail = result.reason if result.delay_s is None else f"detected in {result.delay_s:.1f} s"
        zones = (target.zone_name,) if target.zone_name else None
        self._service.record_event(
            Event("drill", camera.name, kind=result.outcome, actor=actor, detail=detail, zones=zones)
        )
        return result.to_json()

    def _create_scheduled_zones(self, camera: CameraSettings) -> Zones:
        """Return the zones of `camera` as its schedules set them at present."""
        schedules = {status.name: status.scheduled.zone_watch for status in self._service.get_status().cameras}
        watch_modes = schedules.get(camera.name, {})
        zones = [zone.model_copy(update={"watch": watch_modes.get(zone.name, zone.watch)}) for zone in camera.zone]
        return camera.model_copy(update={"zone": zones}).create_zones()

    def _find_targets(self, camera: CameraSettings) -> dict[str | None, DrillTarget]:
        latest = self._service.get_latest_frame(camera.name)
        targets = find_drill_targets(self._create_scheduled_zones(camera), latest.frame.size_wh if latest else (16, 9))
        return {target.zone_name: target for target in targets}

    def _run_trial(
        self, camera: CameraSettings, target: DrillTarget, width_fraction: float, limit_s: float
    ) -> DrillResult:
        frames = self._iterate_analysed_frames(camera.name)
        frame = next(frames)
        fire = target.create_fire(width_fraction, frame.size_wh)
        if not fire:
            reason = "later zones cover it" if target.fire_classes else 'it has watch = "neither"'
            return DrillResult(camera.name, target.zone_name, "not_watched", reason)
        if f"{camera.name}/{target.zone_name}" in dict(self._service.get_status().isolated):
            raise _TrialAbortedError("the zone is isolated, so a fire would raise no alarm")
        detector, zones = self._service.create_detector(camera.name), self._create_scheduled_zones(camera)
        start_s, ignition_s, peak_score = frame.timestamp_s, math.inf, 0.0
        rate_limiter = FrameRateLimiter(detector)
        while True:
            # Standby applies to the drill too, so that its delay is that of a real fire.
            if not rate_limiter.should_process(frame.timestamp_s) and is_standby_interval(detector.interval_s):
                frame = next(frames)
                continue
            image = fire.render(_get_bounded_image(frame), frame.timestamp_s - ignition_s)
            detections = validate_detections(detector.process_frame(ArrayFrame(frame.timestamp_s, image)))
            strongest = max(
                (
                    detection
                    for detection in detections
                    if target.matches_detection(detection, fire, frame.size_wh, zones)
                ),
                key=lambda detection: detection.normalised_score,
                default=None,
            )
            confirmed = strongest if strongest and strongest.confirmed else None
            if ignition_s == math.inf:
                if confirmed:
                    raise _TrialAbortedError("the detector confirmed a fire there before the synthetic one started")
                if frame.timestamp_s - start_s >= _WARM_UP_S:
                    ignition_s = frame.timestamp_s
            else:
                peak_score = max(peak_score, float(strongest.normalised_score) if strongest else 0.0)
                if confirmed or frame.timestamp_s - ignition_s >= limit_s:
                    break
            frame = next(frames)
        return DrillResult(
            camera.name,
            target.zone_name,
            outcome="caught" if confirmed else "missed",
            reason=None if confirmed else f"no alarm in {limit_s:g} s",
            fire_class=confirmed.kind if confirmed else None,
            delay_s=round(frame.timestamp_s - ignition_s, 2) if confirmed else None,
            peak_normalised_score=round(peak_score, 2),
            flame_width_px=round(width_fraction * frame.size_wh[0]),
            snapshot_base64=_encode_snapshot(image, detections),
        )

    def _iterate_analysed_frames(self, camera_name: str) -> Iterator[Frame]:
        """Yield each new frame that the live detector analyses. Raise _TrialAbortedError if the drill must stop."""
        previous, previous_s = self._service.get_latest_frame(camera_name), self._service.get_time_s()
        while True:
            self._service.request_full_rate(camera_name, is_drill=True)
            status = self._service.get_status()
            if status.alarm_state == "alarm":
                raise _TrialAbortedError("THERE IS A REAL ALARM")
            if camera_name in dict(status.isolated):
                raise _TrialAbortedError("the camera is isolated, so a fire would raise no alarm")
            if fault := next((fault for fault in status.faults if fault.source == camera_name), None):
                raise _TrialAbortedError(f"the camera has a fault: {fault.detail}")
            interval_s = next(camera.interval_s for camera in status.cameras if camera.name == camera_name)
            timeout_s = _FRAME_TIMEOUT_S + 3 * interval_s
            latest = self._service.get_latest_frame(camera_name)
            if latest and latest is not previous:
                previous = latest
                yield latest.frame
                previous_s = self._service.get_time_s()
            elif self._service.get_time_s() - previous_s > timeout_s:
                raise _TrialAbortedError(f"the camera delivered no frame in {timeout_s:.0f} s")
            else:
                self._sleep(_POLL_INTERVAL_S)


def _get_bounded_image(frame: Frame) -> Image:
    pixel_count = min(math.prod(frame.size_wh), _MAX_PIXEL_COUNT)
    return frame.crop(FULL_FRAME, fit_size_to_area(frame.size_wh, pixel_count))


def _encode_snapshot(image: Image, detections: list[Detection]) -> str:
    """Return an annotated JPEG in base64. Its caption prevents it from being mistaken for a real fire."""
    resized = resize_image(image, fit_size_to_area(get_size_wh(image), _SNAPSHOT_PIXEL_COUNT))
    snapshot = cv2.copyMakeBorder(
        draw_detections(resized, detections), 40, 0, 0, 0, cv2.BORDER_CONSTANT, value=(0, 0, 0)
    )
    cv2.putText(snapshot, "DRILL: synthetic fire", (10, 29), cv2.FONT_HERSHEY_SIMPLEX, 0.9, (255, 255, 255), 2)
    return base64.b64encode(encode_jpeg(snapshot)).decode()
