"""Removes the candidates that match a learned nuisance, before the verifier judges the rest."""

import logging
import math
from collections import deque
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from emberwatch.core.arrays import FloatArray, Image, Mask
from emberwatch.core.detection import FIRE_CLASSES, Detection, FireClass
from emberwatch.core.frame import Frame
from emberwatch.core.geometry import Box
from emberwatch.core.zones import Zones
from emberwatch.detectors.verifier.nuisance import NuisanceExtent, NuisancePattern, NuisanceSet, PatternSelection
from emberwatch.detectors.verifier.scene_verifier import RETRY_INTERVAL_S, VerifierResult
from emberwatch.detectors.verifier.views import create_view_masks, crop_nuisance_view, crop_view

log = logging.getLogger(__name__)

_MAX_CROP_COUNT = 16
_MIN_REUSE_IOU = 0.5
_FIRE_REGION_LIFETIME_S = 30.0  # the first stage does not propose a low flame in every frame
_THUMBNAIL_WH = (8, 8)
_ENVELOPE_TIME_CONSTANT_S = 600.0
_ENVELOPE_TOLERANCE_FRACTION = 0.3


class _ThumbnailEnvelope:
    """The range of each pixel over the samples that matched. It decays, so that a passer-by widens it only briefly."""

    def __init__(self, timestamp_s: float, thumbnail: Image) -> None:
        self._lower: FloatArray = thumbnail.astype(np.float32)
        self._upper, self._updated_s = self._lower, timestamp_s

    def add_thumbnail(self, timestamp_s: float, thumbnail: Image) -> None:
        decay, self._updated_s = math.exp((self._updated_s - timestamp_s) / _ENVELOPE_TIME_CONSTANT_S), timestamp_s
        self._lower = thumbnail + decay * np.minimum(self._lower - thumbnail, 0)
        self._upper = thumbnail + decay * np.maximum(self._upper - thumbnail, 0)

    def compute_excess(self, thumbnail: Image) -> float:
        """Return the largest distance of a pixel from its range, with more tolerance where the range is wide."""
        excess = np.maximum(thumbnail - self._upper, self._lower - thumbnail)
        return float((excess - _ENVELOPE_TOLERANCE_FRACTION * (self._upper - self._lower)).max())


class _MonitoredCrop:
    """A part of the frame that is compared with the nuisances. Candidates with much the same crop share it."""

    def __init__(self, box: Box, mask: Mask | None, max_thumbnail_change: float) -> None:
        self.box, self.mask, self.max_thumbnail_change = box, mask, max_thumbnail_change
        self.samples: deque[VerifierResult] = deque(maxlen=2)
        self.envelope: _ThumbnailEnvelope | None = None
        self.mismatch_count = 0  # of consecutive samples
        self.sampled_s = self.due_s = -math.inf
        self.waiting_since_s = math.inf
        self.next_change_check_s = -math.inf  # a token bucket on the samples that changes trigger


class _Request(NamedTuple):
    crop: _MonitoredCrop
    selections: list[PatternSelection]
    timestamp_s: float
    thumbnail: Image
    future: "Future[VerifierResult]"


def _select_recent(seen_s: dict[Box, float], cutoff_s: float) -> dict[Box, float]:
    return {box: timestamp_s for box, timestamp_s in seen_s.items() if timestamp_s >= cutoff_s}


class NuisanceFilter:
    """Applies `nuisances` to the candidates of one detector, which has these `zones`.

    It has at most one request in flight. If the encoder fails or is late, every candidate passes.
    """

    def __init__(self, nuisances: NuisanceSet, zones: Zones) -> None:
        self.nuisances, self._parameters = nuisances, nuisances.parameters
        self._masks = create_view_masks(zones)
        self._crops: list[_MonitoredCrop] = []  # most recently used first
        self._request: _Request | None = None
        self._retry_s = -math.inf
        # When each box last matched, and when each region of a nuisance that shows fire last suppressed a candidate.
        self._tracked_boxes: dict[FireClass, dict[NuisancePattern, dict[Box, float]]] = {
            fire_class: {} for fire_class in FIRE_CLASSES
        }
        self._fire_regions: dict[Box, float] = {}

    @property
    def fire_regions(self) -> list[Box]:
        """Where a nuisance that shows fire is in view. A view that includes one is no evidence of another fire."""
        return list(self._fire_regions)

    def filter_detections(self, frame: Frame, detections: list[Detection]) -> list[Detection]:
        """Return `detections` without those that match a nuisance, or that await their comparison with one."""
        timestamp_s = frame.timestamp_s
        self._collect_result(timestamp_s)
        self._expire_boxes(timestamp_s)
        if timestamp_s < self._retry_s:
            return detections
        selections_by_crop: dict[_MonitoredCrop, list[PatternSelection]] = {}
        remaining = []
        for detection in sorted(detections, key=lambda detection: -detection.normalised_score):
            if selections := self.nuisances.select_patterns(detection, self._tracked_boxes[detection.kind]):
                crop = self._get_crop(frame, detection, selections[-1].get_extent(detection.kind))
                selections_by_crop.setdefault(crop, selections)
                if self._is_suppressed(timestamp_s, crop, selections):
                    self._record_suppression(timestamp_s, detection, crop, selections)
                    continue
                for pattern, _ in selections:
                    self._fire_regions.pop(pattern.extents[detection.kind].region, None)
            remaining.append(detection)
        self._request_sample(frame, selections_by_crop)
        return remaining

    def _record_suppression(
        self, timestamp_s: float, detection: Detection, crop: _MonitoredCrop, selections: list[PatternSelection]
    ) -> None:
        for selection in selections:
            pattern = selection.pattern
            if not selection.is_adjacent and pattern in self.nuisances.fire_patterns:
                self._fire_regions[pattern.extents[detection.kind].region] = timestamp_s
            if crop.samples and self.nuisances.compute_novelty([selection], crop.samples[-1]) < 1:
                self._tracked_boxes[detection.kind].setdefault(pattern, {})[detection.box] = timestamp_s

    def _expire_boxes(self, timestamp_s: float) -> None:
        self._fire_regions = _select_recent(self._fire_regions, timestamp_s - _FIRE_REGION_LIFETIME_S)
        for boxes_by_pattern in self._tracked_boxes.values():
            for pattern, boxes in boxes_by_pattern.items():
                boxes_by_pattern[pattern] = _select_recent(boxes, timestamp_s - self._parameters.track_lifetime_s)

    def _get_crop(self, frame: Frame, detection: Detection, extent: NuisanceExtent) -> _MonitoredCrop:
        parameters, mask = self._parameters, self._masks[detection.kind]
        box = extent.get_crop_box(detection.box, frame.size_wh)
        overlaps = {crop: crop.box.compute_iou(box) for crop in self._crops if crop.mask is mask}
        crop = max(overlaps, key=overlaps.__getitem__, default=None)
        if crop is None or overlaps[crop] < _MIN_REUSE_IOU:
            limit = (
                parameters.max_flame_thumbnail_change if extent.is_intended_flame else parameters.max_thumbnail_change
            )
            crop = _MonitoredCrop(box, mask, limit)
        elif crop.waiting_since_s == math.inf and frame.timestamp_s > crop.due_s + parameters.timeout_s:
            crop.samples.clear()  # they predate a pause in the nuisance
            crop.mismatch_count = 0
        self._crops = [crop, *(other for other in self._crops if other is not crop)][:_MAX_CROP_COUNT]
        return crop

    def _is_suppressed(self, timestamp_s: float, crop: _MonitoredCrop, selections: list[PatternSelection]) -> bool:
        waiting_since_s = min(crop.waiting_since_s, self._request.timestamp_s if self._request else math.inf)
        if timestamp_s - waiting_since_s > self._parameters.timeout_s:
            return False
        novelties = [self.nuisances.compute_novelty(selections, sample) for sample in crop.samples]
        if novelties and novelties[-1] >= self._parameters.decisive_novelty:
            return False
        return len(novelties) < 2 or min(novelties) < 1

    def _collect_result(self, timestamp_s: float) -> None:
        request, parameters = self._request, self._parameters
        latency_s = self.nuisances.verifier.parameters.latency_s
        if request is None or not request.future.done() or timestamp_s - request.timestamp_s < latency_s:
            return
        self._request, crop, sampled_s = None, request.crop, request.timestamp_s
        if error := request.future.exception():
            log.warning("learned nuisances are suspended for %g s: %s", RETRY_INTERVAL_S, error)
            self._retry_s, self._crops = timestamp_s + RETRY_INTERVAL_S, []
            return
        crop.samples.append(request.future.result())
        crop.sampled_s, crop.waiting_since_s = sampled_s, math.inf
        if self.nuisances.compute_novelty(request.selections, crop.samples[-1]) < 1:
            crop.envelope = crop.envelope or _ThumbnailEnvelope(sampled_s, request.thumbnail)
            crop.envelope.add_thumbnail(sampled_s, request.thumbnail)
            crop.mismatch_count = 0
        else:
            crop.mismatch_count += 1
        # A mismatch is confirmed at once, and then repeated at doubling intervals in case it was a passer-by.
        interval_s = parameters.sample_interval_s * 2 ** min(crop.mismatch_count - 1, 16)
        crop.due_s = sampled_s + min(interval_s if crop.mismatch_count else math.inf, parameters.max_sample_interval_s)

    def _request_sample(self, frame: Frame, selections_by_crop: dict[_MonitoredCrop, list[PatternSelection]]) -> None:
        due_crops = [crop for crop in selections_by_crop if self._is_sample_due(frame, crop)]
        for crop in self._crops:
            crop.waiting_since_s = min(crop.waiting_since_s, frame.timestamp_s) if crop in due_crops else math.inf
        if due_crops and not self._request:
            crop = min(due_crops, key=lambda crop: crop.waiting_since_s)
            future = self.nuisances.verifier.submit_views(crop_nuisance_view(frame, crop.box, crop.mask), None)
            thumbnail = crop_view(frame, crop.box, crop.mask, _THUMBNAIL_WH)
            self._request = _Request(crop, selections_by_crop[crop], frame.timestamp_s, thumbnail, future)

    def _is_sample_due(self, frame: Frame, crop: _MonitoredCrop) -> bool:
        parameters, timestamp_s = self._parameters, frame.timestamp_s
        earliest_s = max(crop.next_change_check_s, crop.sampled_s + parameters.sample_interval_s)
        if crop.envelope and not crop.mismatch_count and earliest_s <= timestamp_s < crop.due_s:
            thumbnail = crop_view(frame, crop.box, crop.mask, _THUMBNAIL_WH)
            if crop.envelope.compute_excess(thumbnail) > crop.max_thumbnail_change:
                full_bucket_s = timestamp_s - (parameters.change_burst_count - 1) * parameters.change_interval_s
                crop.next_change_check_s = max(crop.next_change_check_s, full_bucket_s) + parameters.change_interval_s
                crop.due_s = timestamp_s
        return timestamp_s >= crop.due_s
