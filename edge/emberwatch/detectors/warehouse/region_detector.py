"""Detection in one region of the frame at one scale: networks, fusion and score accumulation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import cv2
import numpy as np

from emberwatch.core.arrays import FloatArray, Image, Mask
from emberwatch.core.detection import FIRE_CLASSES, Detection, FireClass
from emberwatch.core.frame import Frame
from emberwatch.core.geometry import FULL_FRAME, Box, SizeWH
from emberwatch.core.resize import fit_size_to_area
from emberwatch.detectors.common.accumulator import ScoreAccumulator
from emberwatch.detectors.common.sensitivity import SensitivityMap, apply_ratios_to_image_threshold
from emberwatch.detectors.warehouse.features import (
    FEATURE_EXTRACTORS,
    Slices,
    compute_flicker_incoherence,
)
from emberwatch.detectors.warehouse.frame_buffer import FrameBuffer
from emberwatch.detectors.warehouse.fusion import FusionParameters, sigmoid
from emberwatch.detectors.warehouse.parameters import FirstStageParameters
from emberwatch.detectors.warehouse.score_maps import dilate_scores, extract_detections
from emberwatch.detectors.warehouse.verifier import CellVerifier
from emberwatch.inference.network import Network
from emberwatch.vision.shape import Region, find_regions

CELL_PX = 16  # the networks' output stride
_CANDIDATE_LOGIT = -1.0
_MAX_CANDIDATE_COUNT = 3


@dataclass(frozen=True)
class ModelEnsemble:
    """The four networks, the parameters that fuse their logits for each fire class, and the rest of the rule."""

    appearance_network: Network
    motion_network: Network
    verifier_backbone: Network
    verifier_head: Network
    parameters: Mapping[FireClass, FusionParameters]
    sensitivity_map: SensitivityMap | None = None
    rule: FirstStageParameters = field(default_factory=FirstStageParameters)


def get_input_size(frame: Frame, input_pixel_count: int) -> SizeWH:
    """Return the networks' input size for the full `frame`: about `input_pixel_count` pixels, in whole cells."""
    return fit_size_to_area(frame.size_wh, input_pixel_count, CELL_PX)


def select_candidate_regions(appearance_logits: FloatArray, motion_logits: FloatArray) -> list[Region]:
    """Return the regions of cells for which classical features are computed, from logits (rows, columns).

    The selection uses no fitted weight, because the weights are fitted on these regions.
    """
    candidate_mask = appearance_logits + motion_logits > 2 * _CANDIDATE_LOGIT
    return find_regions(candidate_mask, max_count=_MAX_CANDIDATE_COUNT) if candidate_mask.any() else []


def get_pixel_slices(region: Region) -> Slices:
    """Convert the bounds of `region` from cells to pixels."""
    rows, columns = (slice(cells.start * CELL_PX, cells.stop * CELL_PX) for cells in region.slices)
    return rows, columns


class RegionDetector:
    """Detects `fire_classes` in `box` of the frame, resized to `size_wh`.

    Pixels outside `detection_mask`, bool (height, width), are set to zero before inference, so that a masked fire
    cannot affect the cells beside it.
    """

    def __init__(
        self,
        ensemble: ModelEnsemble,
        fire_classes: Sequence[FireClass],
        box: Box,
        size_wh: SizeWH,
        detection_mask: Mask,
    ) -> None:
        self.box, self.size_wh, self.fire_classes = box, size_wh, fire_classes
        self.frame_buffer = FrameBuffer()
        self.detections: list[Detection] = []
        self.max_score = self.max_normalised_score = 0.0  # in the last inference pass
        self.cell_scores: dict[FireClass, FloatArray] = {}  # of the last pass, as fractions of the alarm threshold
        self.last_inference_s = float("-inf")
        self._ensemble = ensemble
        self._previous_frame_interval_s = 0.0
        self._logits: tuple[FloatArray, ...] = ()  # of the last pass
        self._verifier = CellVerifier(ensemble.verifier_backbone, ensemble.verifier_head, ensemble.rule.cell_verifier)
        self._pixel_mask = None if detection_mask.all() else detection_mask.astype(np.uint8)
        row_count, column_count = size_wh[1] // CELL_PX, size_wh[0] // CELL_PX
        self._cell_mask: Mask = detection_mask.reshape(row_count, CELL_PX, column_count, CELL_PX).max((1, 3))
        sensitivity_map = ensemble.sensitivity_map
        self._threshold_ratios = (
            sensitivity_map.get_cell_ratios((column_count, row_count), box) if sensitivity_map else 1.0
        )
        accumulation = ensemble.rule.accumulation
        # An ROI starts on its candidate, so it has no baseline.
        max_drift = accumulation.max_drift if box == FULL_FRAME else 0.0
        self._accumulators = {
            fire_class: ScoreAccumulator(
                parameters.alarm_threshold,
                time_constant_s=parameters.time_constant_s,
                max_drift=max_drift / self._threshold_ratios,
                drift_time_constant_s=accumulation.drift_time_constant_s,
            )
            for fire_class, parameters in ensemble.parameters.items()
        }

    @property
    def flame_logits(self) -> FloatArray:
        """The appearance network's flame logits (rows, columns) in the last inference pass, which must exist."""
        return self._logits[0][..., FIRE_CLASSES.index("flame")]

    def append_frame(self, frame: Frame) -> Image:
        """Add `frame` to the frame buffer and return the masked BGR input for `run_inference`."""
        bgr = self._preprocess_frame(frame)
        self.frame_buffer.append(frame.timestamp_s, cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY))
        return bgr

    def run_inference(self, frame: Frame, bgr: Image, frame_interval_s: float, max_elapsed_s: float = math.inf) -> None:
        """Update `detections` and `max_score` from the last appended `frame`.

        `bgr` is the result of `append_frame`, and `frame_interval_s` is the time since the previous frame.
        For the accumulated scores, at most `max_elapsed_s` has passed since the last inference pass.
        """
        appearance = self._ensemble.appearance_network(bgr)
        motion = self._ensemble.motion_network(self.frame_buffer.build_motion_input())
        in_alarm = any(detection.confirmed for detection in self.detections)
        crop_roi = partial(self._crop_roi, frame)
        verifier = self._verifier.compute_logits(frame.timestamp_s, bgr, crop_roi, appearance, motion, in_alarm)
        self._logits = appearance, motion, verifier
        strobe, max_effective_dt_s = self._ensemble.rule.strobe, self._ensemble.rule.accumulation.max_effective_dt_s
        elapsed_s = min(frame.timestamp_s - self.last_inference_s, max_elapsed_s)
        max_dt_s = max(max_effective_dt_s if self.max_score else 0, min(frame_interval_s, 2 * max_effective_dt_s))
        effective_dt_s = min(elapsed_s, max_dt_s)
        if min(frame_interval_s, self._previous_frame_interval_s) > max_dt_s:
            elapsed_s = effective_dt_s  # on a slow camera, decay by real time would keep every fire below the threshold
        self._previous_frame_interval_s = frame_interval_s
        self.last_inference_s, self.detections = frame.timestamp_s, []
        self.max_score = self.max_normalised_score = 0.0
        for fire_class in self.fire_classes:
            parameters, index = self._ensemble.parameters[fire_class], FIRE_CLASSES.index(fire_class)
            scores = self._compute_scores(parameters, appearance[..., index], motion[..., index], verifier[..., index])
            self.max_score = max(self.max_score, float(scores.max()))
            if fire_class == "flame" and scores.max() > strobe.min_score:
                grey_frames = self.frame_buffer.get_latest_frames(strobe.frame_count)
                scores = scores * compute_flicker_incoherence(grey_frames, CELL_PX, strobe)
            radius = parameters.dilation_radius
            # Weighted before the dilation, which would carry a score into cells with another zone's threshold.
            weighted_scores = dilate_scores(scores / self._threshold_ratios, radius)
            self.cell_scores[fire_class] = weighted_scores / parameters.alarm_threshold
            scores = dilate_scores(scores, radius)
            normalised_scores = self._accumulators[fire_class].update(weighted_scores, effective_dt_s, elapsed_s)
            self.max_normalised_score = max(self.max_normalised_score, float(normalised_scores.max()))
            self.detections += extract_detections(fire_class, normalised_scores, scores, self.box, radius)

    def compute_optimistic_scores(self, smoke_motion_offset: float) -> FloatArray:
        """Return `cell_scores` as (classes, rows, columns), with raised motion logits for smoke and no strobe test."""
        appearance, motion, verifier = self._logits
        class_scores = []
        for fire_class in self.fire_classes:
            parameters, index = self._ensemble.parameters[fire_class], FIRE_CLASSES.index(fire_class)
            motion_logits = motion[..., index] + (smoke_motion_offset if fire_class == "smoke" else 0.0)
            scores = self._compute_scores(parameters, appearance[..., index], motion_logits, verifier[..., index])
            weighted_scores = dilate_scores(scores / self._threshold_ratios, parameters.dilation_radius)
            class_scores.append(weighted_scores / parameters.alarm_threshold)
        return np.stack(class_scores)

    def detect_in_image(self, frame: Frame) -> list[Detection]:
        """Return the detections in `frame` from the appearance network alone."""
        scores = sigmoid(self._ensemble.appearance_network(self._preprocess_frame(frame))) * self._cell_mask[..., None]
        detections = []
        for fire_class in self.fire_classes:
            class_scores = scores[..., FIRE_CLASSES.index(fire_class)]
            threshold = self._ensemble.parameters[fire_class].image_threshold
            normalised_scores = class_scores / apply_ratios_to_image_threshold(threshold, self._threshold_ratios)
            detections += extract_detections(fire_class, normalised_scores, class_scores, self.box)
        return detections

    def _preprocess_frame(self, frame: Frame) -> Image:
        bgr = frame.resize(self.size_wh) if self.box == FULL_FRAME else frame.crop(self.box, self.size_wh)
        return bgr if self._pixel_mask is None else cv2.bitwise_and(bgr, bgr, mask=self._pixel_mask)

    def _crop_roi(self, frame: Frame, roi: Box, size_wh: SizeWH) -> Image:
        """Return `roi`, which is relative to `self.box`, masked and sampled from the full resolution."""
        bgr = frame.crop(roi.to_parent_coordinates(self.box), size_wh)
        if self._pixel_mask is None:
            return bgr
        mask = cv2.resize(self._pixel_mask[roi.to_slices(self.size_wh)], size_wh, interpolation=cv2.INTER_NEAREST)
        return cv2.bitwise_and(bgr, bgr, mask=mask)

    def _compute_scores(
        self, parameters: FusionParameters, appearance: FloatArray, motion: FloatArray, verifier: FloatArray
    ) -> FloatArray:
        """Fuse one fire class's logits, each (rows, columns), into scores from 0 to 1."""
        logits = parameters.fuse_logits(appearance, motion, verifier)
        for region in select_candidate_regions(appearance, motion) if parameters.feature_weights else []:
            slices = get_pixel_slices(region)
            offset = sum(
                weight * FEATURE_EXTRACTORS[name](self.frame_buffer, slices)
                for name, weight in parameters.feature_weights.items()
            )
            logits[region.slices] += offset * region.mask
        scores: FloatArray = sigmoid(logits) * parameters.compute_motion_weight(motion) * self._cell_mask
        return scores
