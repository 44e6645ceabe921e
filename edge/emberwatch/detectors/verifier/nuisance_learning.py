"""Learns a nuisance's pattern from the frames and detections that were recorded around an alarm."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from emberwatch.core.arrays import FloatArray
from emberwatch.core.detection import FIRE_CLASSES, PREALARM_THRESHOLD, Detection, FireClass
from emberwatch.core.errors import EmberwatchError
from emberwatch.core.frame import Frame
from emberwatch.core.geometry import Box
from emberwatch.core.zones import Zones
from emberwatch.detectors.verifier.nuisance import NuisanceExtent, NuisanceModel, NuisancePattern
from emberwatch.detectors.verifier.views import create_view_masks, crop_nuisance_view, crop_view

_MIN_NORMALISED_SCORE = 0.25
_THUMBNAIL_WH = (8, 8)


class Observation(NamedTuple):
    """One detection, and the frame in which it was made."""

    frame: Frame
    detection: Detection


def learn_pattern(
    observations: Sequence[Observation],
    fire_class: FireClass,
    alarm_box: Box,
    zones: Zones,
    model: NuisanceModel,
) -> NuisancePattern:
    """Return the pattern of the `observations` that are connected to the alarm of `fire_class` at `alarm_box`.

    The other fire class is included if it reached a pre-alarm there. The strongest other sources become secondary
    patterns, unless they are clearly larger or may be fires. The encoder runs on the calling thread.
    Raises EmberwatchError if it fails, or if no observation overlaps the alarm.
    """
    parameters = model.parameters
    candidates = [observation for observation in observations if _get_score(observation) >= _MIN_NORMALISED_SCORE]
    members = _select_connected(candidates, fire_class, [alarm_box])
    if not members:
        raise EmberwatchError(f"the recording has no {fire_class} detection at the position of the alarm")
    primary_extent = _measure_extent(members)
    surroundings = primary_extent.region.expand(parameters.region_margin)
    for other_class in {*FIRE_CLASSES} - {fire_class}:
        boxes = [
            detection.box
            for _, detection in candidates
            if detection.kind == other_class and detection.normalised_score >= PREALARM_THRESHOLD
        ]
        members += _select_connected(candidates, other_class, [*filter(surroundings.overlaps, boxes)])
    sources = (
        source
        for source in _split_sources(_exclude_members(candidates, members))
        if primary_extent.allows_area(_measure_extent(source).max_area, parameters)
    )
    embedder = _ViewEmbedder(zones, model)
    secondary_patterns = map(embedder.learn_secondary_pattern, islice(sources, parameters.secondary_count))
    return replace(embedder.learn_primary_pattern(members), secondary_patterns=[*filter(None, secondary_patterns)])


class _ViewEmbedder:
    """Encodes the views of one source's observations, as the camera with `zones` will crop them."""

    def __init__(self, zones: Zones, model: NuisanceModel) -> None:
        self._model, self._verifier, self._parameters = model, model.verifier, model.parameters
        self._masks = create_view_masks(zones)

    def learn_primary_pattern(self, members: Sequence[Observation]) -> NuisancePattern:
        """Learn an intended flame only if most views show fire, because its one crop hides more of another fire."""
        extents = _measure_extents(members)
        if "flame" in extents:
            flame_extents = {**extents, "flame": extents["flame"]._replace(is_intended_flame=True)}
            strongest = max((member for member in members if member.detection.kind == "flame"), key=_get_score)
            if self._model.shows_fire(self._embed_view(strongest, flame_extents)):
                pattern = self._embed_pattern(members, flame_extents)
                if self._model.shows_fire(pattern.embeddings):
                    return pattern
        return self._embed_pattern(members, extents)

    def learn_secondary_pattern(self, members: Sequence[Observation]) -> NuisancePattern | None:
        """Return None if a view may show fire, because the operator has judged only the source of the alarm."""
        extents, embeddings = _measure_extents(members), []
        for view in _select_diverse(members, extents, self._parameters.secondary_view_count):
            embeddings.append(self._embed_view(view, extents))
            if self._verifier.head.compute_logits(embeddings[-1]) > self._parameters.max_secondary_logit:
                return None
        return NuisancePattern(extents, np.stack(embeddings))

    def _embed_pattern(
        self, members: Sequence[Observation], extents: Mapping[FireClass, NuisanceExtent]
    ) -> NuisancePattern:
        views = _select_diverse(members, extents, self._parameters.view_count)
        return NuisancePattern(extents, np.stack([self._embed_view(view, extents) for view in views]))

    def _embed_view(self, observation: Observation, extents: Mapping[FireClass, NuisanceExtent]) -> FloatArray:
        frame, detection = observation
        crop_box = extents[detection.kind].get_crop_box(detection.box, frame.size_wh)
        return self._verifier.encoder.embed_image(crop_nuisance_view(frame, crop_box, self._masks[detection.kind]))


def _get_score(observation: Observation) -> float:
    return observation.detection.normalised_score


def _measure_extent(observations: Sequence[Observation]) -> NuisanceExtent:
    boxes = [detection.box for _, detection in observations]
    return NuisanceExtent(Box.union(*boxes), max(box.area for box in boxes))


def _measure_extents(observations: Sequence[Observation]) -> dict[FireClass, NuisanceExtent]:
    groups: dict[FireClass, list[Observation]] = {}
    for observation in observations:
        groups.setdefault(observation.detection.kind, []).append(observation)
    return {fire_class: _measure_extent(group) for fire_class, group in groups.items()}


def _exclude_members(observations: Sequence[Observation], members: Sequence[Observation]) -> list[Observation]:
    keys = {(detection.kind, detection.box) for _, detection in members}
    return [other for other in observations if (other.detection.kind, other.detection.box) not in keys]


def _split_sources(observations: Sequence[Observation]) -> Iterator[list[Observation]]:
    """Yield each group of connected observations of one fire class, the group with the highest score first."""
    while observations:
        strongest = max(observations, key=_get_score)
        members = _select_connected(observations, strongest.detection.kind, [strongest.detection.box]) or [strongest]
        yield members
        observations = _exclude_members(observations, members)


def _select_connected(
    observations: Sequence[Observation], fire_class: FireClass, seeds: list[Box]
) -> list[Observation]:
    """Return the observations of `fire_class` that a chain of overlapping boxes connects to one of `seeds`."""
    candidates = [observation for observation in observations if observation.detection.kind == fire_class]
    unconnected, pending = {detection.box for _, detection in candidates}, list(seeds)
    while pending:
        neighbours = set(filter(pending.pop().overlaps, unconnected))
        unconnected -= neighbours
        pending += neighbours
    return [observation for observation in candidates if observation.detection.box not in unconnected]


def _select_diverse(
    observations: Sequence[Observation], extents: Mapping[FireClass, NuisanceExtent], max_count: int
) -> list[Observation]:
    """Apply farthest-point sampling to the crops' thumbnails, starting from the strongest detection."""
    thumbnails = np.array(
        [
            crop_view(
                frame, extents[detection.kind].get_crop_box(detection.box, frame.size_wh), None, _THUMBNAIL_WH
            ).ravel()
            for frame, detection in observations
        ],
        np.float32,
    )
    index = int(np.argmax([*map(_get_score, observations)]))
    selected: list[Observation] = []
    distances = np.full(len(observations), np.inf)
    while len(selected) < max_count and distances[index] > 0:
        selected.append(observations[index])
        distances = np.minimum(distances, np.linalg.norm(thumbnails - thumbnails[index], axis=1))
        index = int(np.argmax(distances))
    return selected
