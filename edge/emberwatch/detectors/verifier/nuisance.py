"""A learned nuisance's position, size and appearance, and the rule by which a candidate matches it."""

import base64
import math
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from emberwatch.core.arrays import FloatArray
from emberwatch.core.detection import Detection, Detector, FireClass
from emberwatch.core.geometry import Box, SizeWH
from emberwatch.detectors.verifier.scene_verifier import (
    SceneVerifier,
    VerifierResult,
    get_bundled_model,
    get_bundled_verifier,
)
from emberwatch.detectors.verifier.views import get_context_box

# Stored nuisances hold embeddings of such crops, so these two are not parameters of the manifest.
_CROP_SCALE, _MIN_CROP_FRACTION = 1.8, 0.25


@dataclass(frozen=True)
class NuisanceParameters:
    """The numbers of the matching rule. `thresholds.nuisance` in the verifier's manifest overrides any of them.

    Attributes:
        view_count: The maximum number of views that are encoded from an incident's recording.
        secondary_count, secondary_view_count: The maximum number of secondary patterns, and of views for each.
        max_secondary_logit: A source with a view above this fire logit may be a fire, so it is no secondary pattern.
        intended_flame_logit: The fire logit from which a crop shows fire, and is held to the learned position.
        region_margin: Widens the learned region on each side, as a fraction of the frame.
        min_inside_fraction: How much of a candidate's box must be inside that region.
        max_area_growth: The factor by which its area may exceed that of the largest learned box.
        track_lifetime_s: How long a suppressed candidate's box extends the region of a nuisance that drifts.
        max_distance: The limit on the cosine distance from its crop's embedding to the nearest learned one.
        max_logit_increase: How far its crop's fire logit may exceed the highest of the learned views.
        logit_spread_weight: That limit grows by this multiple of their logits' standard deviation, for flicker.
        adjacent_logit_fraction: The fraction of that increase that remains for a candidate beside the region.
        decisive_novelty: The novelty from which one sample is a mismatch. Below it, two in a row are needed.
        sample_interval_s, max_sample_interval_s: The limits on the time between samples of one crop.
        max_thumbnail_change: A crop is sampled at once if a pixel of its thumbnail is this many intensity steps
            outside the range of the samples that matched.
        max_flame_thumbnail_change: Replaces it for an intended flame, whose flicker would trigger every sample.
        change_interval_s, change_burst_count: Such samples are limited to this mean interval, after a burst.
        timeout_s: How long a candidate is suppressed while its sample is outstanding.
    """

    view_count: int = 6
    secondary_count: int = 3
    secondary_view_count: int = 2
    max_secondary_logit: float = 1.0
    intended_flame_logit: float = 2.0
    region_margin: float = 0.05
    min_inside_fraction: float = 0.6
    max_area_growth: float = 2.25
    track_lifetime_s: float = 5.0
    max_distance: float = 0.12
    max_logit_increase: float = 1.3
    logit_spread_weight: float = 0.75
    adjacent_logit_fraction: float = 0.5
    decisive_novelty: float = 1.5
    sample_interval_s: float = 0.95
    max_sample_interval_s: float = 30.0
    max_thumbnail_change: float = 25.0
    max_flame_thumbnail_change: float = 60.0
    change_interval_s: float = 15.0
    change_burst_count: int = 8
    timeout_s: float = 15.0


@dataclass(frozen=True)
class NuisanceModel:
    """`verifier` has the fire head. Embeddings are comparable only between encoders with one `encoder_checksum`."""

    verifier: SceneVerifier
    parameters: NuisanceParameters
    encoder_checksum: str

    @classmethod
    def load_bundled(cls, executor: Executor | None = None) -> "NuisanceModel":
        """Return the bundled model, with `executor` as in `SceneVerifier`. Raises ModelError if it is damaged."""
        model = get_bundled_model()
        parameters = NuisanceParameters(**model.thresholds.get("nuisance", {}))
        return cls(get_bundled_verifier("fire", executor), parameters, model.preprocessing["encoder"]["checksum"])

    def shows_fire(self, embeddings: FloatArray) -> bool:
        """Return whether the median fire logit of `embeddings` (..., 768) reaches `intended_flame_logit`."""
        return bool(np.median(self.verifier.head.compute_logits(embeddings)) >= self.parameters.intended_flame_logit)

    def parse_pattern(self, values: Mapping[str, Any]) -> "NuisancePattern":
        """Return `NuisancePattern.from_json(values)`. Raises ValueError too if the head cannot score its embeddings."""
        pattern = NuisancePattern.from_json(values)
        if not all(np.isfinite(self.verifier.head.compute_logits(part.embeddings)).all() for part in pattern.parts):
            raise ValueError("an embedding is not finite")
        return pattern


class NuisanceExtent(NamedTuple):
    """`region` encloses the nuisance's boxes of one fire class, and `max_area` is the area of the largest.

    An intended flame breaks into many boxes that all show fire, so one crop of `region` serves them all. Otherwise
    each candidate has its own crop, in which a small fire is visible. `has_square_crops` marks a stored nuisance whose
    views omit the ends of a box that is longer than the frame's shorter side.
    """

    region: Box
    max_area: float
    is_intended_flame: bool = False
    has_square_crops: bool = False

    def get_crop_box(self, box: Box, size_wh: SizeWH) -> Box:
        """Return the crop by which a detection at `box` is learned or compared, in a frame of `size_wh`."""
        subject_box = self.region if self.is_intended_flame else box
        square = get_context_box(subject_box, size_wh, _CROP_SCALE, _MIN_CROP_FRACTION)
        return square if self.has_square_crops else square.union(subject_box)

    def allows_area(self, area: float, parameters: NuisanceParameters) -> bool:
        """Return whether a box of `area`, as a fraction of the frame, is not clearly larger than the nuisance."""
        return area <= parameters.max_area_growth * self.max_area

    def covers_box(self, box: Box, parameters: NuisanceParameters) -> bool:
        """Return whether `box` is at the nuisance's position."""
        inside_area = box.compute_intersection_area(self.region.expand(parameters.region_margin))
        return inside_area >= parameters.min_inside_fraction * box.area


@dataclass(frozen=True, eq=False)
class NuisancePattern:
    """What is learned from one incident. `embeddings` (view count, 768) stay valid when a head is refitted.

    `secondary_patterns` are the other sources of candidates in the recording, such as the rest of a bank of fog.
    """

    extents: Mapping[FireClass, NuisanceExtent]
    embeddings: FloatArray
    secondary_patterns: Sequence["NuisancePattern"] = ()

    @property
    def parts(self) -> list["NuisancePattern"]:
        """The secondary patterns, then this one."""
        return [*self.secondary_patterns, self]

    def to_json(self) -> dict[str, Any]:
        """Return the stored form, in which each embedding is little-endian float32 in Base64."""
        return {
            "extents": {
                fire_class: dict(zip(("region", "max_area", "intended_flame", "square_crops"), extent, strict=True))
                for fire_class, extent in self.extents.items()
            },
            "embeddings": [base64.b64encode(row.astype("<f4").tobytes()).decode() for row in self.embeddings],
            "secondary": [pattern.to_json() for pattern in self.secondary_patterns],
        }

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "NuisancePattern":
        """Parse the result of `to_json`. Raises ValueError, KeyError or TypeError if `values` is damaged."""
        extents = {
            fire_class: NuisanceExtent(
                Box(*map(float, extent["region"])),
                float(extent["max_area"]),
                bool(extent["intended_flame"]),
                bool(extent.get("square_crops", True)),
            )
            for fire_class, extent in dict(values["extents"]).items()
        }
        embeddings = np.stack([np.frombuffer(base64.b64decode(text), "<f4") for text in values["embeddings"]])
        return cls(extents, embeddings, [*map(cls.from_json, values.get("secondary", ()))])


class PatternSelection(NamedTuple):
    """A pattern that may explain a candidate. `is_adjacent` if the candidate is beside its region, and not in it."""

    pattern: NuisancePattern
    is_adjacent: bool = False

    def get_extent(self, fire_class: FireClass) -> NuisanceExtent:
        """Return the extent that crops the candidate. The crop of a whole region may not show an adjacent one."""
        extent = self.pattern.extents[fire_class]
        return extent._replace(is_intended_flame=False) if self.is_adjacent else extent


class NuisanceSet:
    """The `patterns` of one camera, oldest first, and the `model` that compares its candidates with them.

    Attributes:
        fire_patterns: Those whose views show fire.
    """

    def __init__(self, patterns: Sequence[NuisancePattern], model: NuisanceModel) -> None:
        self.verifier, self.parameters = model.verifier, model.parameters
        self._logit_limits: dict[NuisancePattern, tuple[float, float]] = {}  # (highest logit, allowed increase)
        for part in (part for pattern in patterns for part in pattern.parts):
            logits = self.verifier.head.compute_logits(part.embeddings)
            max_increase = self.parameters.max_logit_increase + self.parameters.logit_spread_weight * logits.std()
            self._logit_limits[part] = float(logits.max()), float(max_increase)
        self.fire_patterns = {part for part in self._logit_limits if model.shows_fire(part.embeddings)}

    def select_patterns(
        self, detection: Detection, tracked_boxes: Mapping[NuisancePattern, Collection[Box]]
    ) -> list[PatternSelection]:
        """Return the patterns whose fire class, position and size allow `detection`. The most specific is last.

        `tracked_boxes` are the positions at which each pattern has just matched a candidate of the same fire class.
        """
        parameters, box, selections = self.parameters, detection.box, []
        for pattern in self._logit_limits:
            if not (extent := pattern.extents.get(detection.kind)) or not extent.allows_area(box.area, parameters):
                continue
            known_boxes = (extent.region, *tracked_boxes.get(pattern, ()))
            if extent.covers_box(box, parameters):
                selections.append(PatternSelection(pattern))
            elif pattern not in self.fire_patterns and any(
                map(box.expand(parameters.region_margin).overlaps, known_boxes)
            ):
                selections.append(PatternSelection(pattern, is_adjacent=True))
        return sorted(selections, key=lambda selection: not selection.is_adjacent)

    def compute_novelty(self, selections: Sequence[PatternSelection], sample: VerifierResult) -> float:
        """Return how far the crop of `sample` is from the nearest of `selections`. Below 1 it matches.

        A small fire hardly changes the cosine distance, but it moves the embedding along the fire head's direction.
        """
        parameters, novelties = self.parameters, []
        for pattern, is_adjacent in selections:
            distance = 1 - float(np.max(pattern.embeddings @ sample.crop_embedding))
            max_logit, max_increase = self._logit_limits[pattern]
            logit_limit = max_logit + max_increase * (parameters.adjacent_logit_fraction if is_adjacent else 1)
            if is_adjacent:
                logit_limit = min(logit_limit, parameters.intended_flame_logit)
            novelties.append(max(distance / parameters.max_distance, 1 + (sample.logit - logit_limit) / max_increase))
        return min(novelties, default=math.inf)


def apply_nuisances(detector: Detector, nuisances: NuisanceSet | None) -> None:
    """Make `detector` suppress what matches `nuisances`. A detector without a scene verifier ignores them."""
    if set_nuisances := getattr(detector, "set_nuisances", None):
        set_nuisances(nuisances)
