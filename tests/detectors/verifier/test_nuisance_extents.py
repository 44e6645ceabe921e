"""Candidates outside a nuisance's learned region: beside it, drifting from it, or at a secondary source."""

import json
from dataclasses import replace

import numpy as np
import pytest

from emberwatch.core.detection import Detection
from emberwatch.core.geometry import Box
from emberwatch.core.zones import Zones
from emberwatch.detectors.verifier.nuisance import NuisancePattern, NuisanceSet, PatternSelection
from emberwatch.detectors.verifier.nuisance_filter import NuisanceFilter
from emberwatch.detectors.verifier.nuisance_learning import Observation, learn_pattern
from emberwatch.detectors.verifier.scene_verifier import VerifierResult
from tests.detectors.verifier.test_nuisances import NUISANCE_BOX, OTHER_BOX, PARAMETERS, observe, render_frame
from tests.nuisance_doubles import BLUE_BGR, RED_BGR, create_nuisance_model

ADJACENT_BOX = Box(0.33, 0.4, 0.43, 0.6)
WIDE_BOX, WIDE_BOX_END = Box(0.02, 0.4, 0.98, 0.6), Box(0.04, 0.45, 0.08, 0.55)


def create_filter(observations, model=None):
    model, (_, alarm) = model or create_nuisance_model(), observations[0]
    stored = json.dumps(learn_pattern(observations, alarm.kind, alarm.box, Zones(), model).to_json())
    return NuisanceFilter(NuisanceSet([model.parse_pattern(json.loads(stored))], model), Zones())


def get_passed_times(nuisance_filter, get_box, bgr=None, coloured_box=None, kind="flame", start_s=0, end_s=10):
    """Return when the candidate at `get_box(timestamp_s)` passes the filter. `coloured_box` defaults to its box."""
    return [
        timestamp_s
        for timestamp_s in np.arange(start_s, end_s, 0.25)
        if nuisance_filter.filter_detections(
            render_frame(timestamp_s, bgr, coloured_box or get_box(timestamp_s)),
            [Detection(kind, get_box(timestamp_s), 0.9, 1.5)],
        )
    ]


def get_drifting_box(timestamp_s):
    return Box(0.2 + 0.05 * timestamp_s, 0.4, 0.3 + 0.05 * timestamp_s, 0.6)


@pytest.mark.parametrize(("bgr", "should_pass"), [(None, False), (RED_BGR, True), (BLUE_BGR, True)])
def test_adjacent_candidate_is_suppressed_only_if_appearance_matches(bgr, should_pass):
    assert bool(get_passed_times(create_filter([observe()]), lambda _: ADJACENT_BOX, bgr)) == should_pass


def test_candidate_adjacent_to_intended_flame_passes_without_delay():
    assert get_passed_times(create_filter([observe(bgr=RED_BGR)]), lambda _: ADJACENT_BOX, RED_BGR)[0] == 0


def test_candidate_adjacent_to_learned_smoke_passes_if_it_shows_fire():
    nuisance_filter = create_filter([observe(kind="smoke", bgr=RED_BGR)])
    assert not get_passed_times(nuisance_filter, lambda _: NUISANCE_BOX, RED_BGR, kind="smoke")
    assert get_passed_times(nuisance_filter, lambda _: ADJACENT_BOX, RED_BGR, kind="smoke", start_s=10, end_s=12)


@pytest.mark.parametrize(("is_adjacent", "is_match"), [(False, True), (True, False)])
def test_logit_limit_is_lower_for_adjacent_candidate(is_adjacent, is_match):
    pattern = NuisancePattern({}, np.array([[1.0, 0, 0]]))
    sample = VerifierResult(10 + 0.9 * PARAMETERS.max_logit_increase, pattern.embeddings[0], None)
    nuisances = NuisanceSet([pattern], create_nuisance_model())
    assert (nuisances.compute_novelty([PatternSelection(pattern, is_adjacent)], sample) < 1) == is_match


@pytest.mark.parametrize(("pause_s", "should_pass"), [(1, False), (PARAMETERS.track_lifetime_s + 1, True)])
def test_drifting_nuisance_is_followed_until_track_expires(pause_s, should_pass):
    nuisance_filter = create_filter([observe()])
    assert not get_passed_times(nuisance_filter, get_drifting_box)
    assert bool(get_passed_times(nuisance_filter, lambda _: OTHER_BOX, start_s=10 + pause_s, end_s=20)) == should_pass


def test_drifting_nuisance_passes_when_clearly_larger():
    nuisance_filter = create_filter([observe()])
    assert get_passed_times(nuisance_filter, lambda timestamp_s: get_drifting_box(timestamp_s).expand(timestamp_s / 99))


@pytest.mark.parametrize(
    ("box", "learned_bgr", "bgr", "should_pass"),
    [
        (OTHER_BOX, None, None, False),
        (OTHER_BOX, None, RED_BGR, True),
        (OTHER_BOX, RED_BGR, RED_BGR, True),
        (OTHER_BOX.expand(0.045), None, None, True),
    ],
    ids=["unchanged", "later fire", "fire in the recording", "larger than the nuisance"],
)
def test_secondary_source_is_learned_unless_fire_or_larger(box, learned_bgr, bgr, should_pass):
    secondary = Observation(render_frame(0, learned_bgr, box), Detection("smoke", box, 0.5, 0.3))
    nuisance_filter = create_filter([observe(), secondary])
    assert bool(get_passed_times(nuisance_filter, lambda _: box, bgr, kind="smoke")) == should_pass


def test_only_strongest_secondary_sources_are_encoded():
    boxes = [Box(index / 10, 0.8, index / 10 + 0.05, 0.9) for index in range(8)]
    observations = [observe(), *(observe(box, normalised_score=0.3 + box.x0) for box in boxes)]
    pattern = learn_pattern(observations, "flame", NUISANCE_BOX, Zones(), create_nuisance_model())
    regions = [secondary.extents["flame"].region for secondary in pattern.secondary_patterns]
    assert regions == boxes[::-1][: PARAMETERS.secondary_count]


def test_fire_at_end_of_wide_box_passes():
    assert get_passed_times(create_filter([observe(WIDE_BOX)]), lambda _: WIDE_BOX, RED_BGR, WIDE_BOX_END)


def test_pattern_in_previous_format_keeps_square_crops():
    model = create_nuisance_model()
    extents = {"flame": {"region": WIDE_BOX, "max_area": WIDE_BOX.area, "intended_flame": False}}
    pattern = model.parse_pattern({"extents": extents, "embeddings": ["AACAPwAAAAAAAAAA"]})
    nuisance_filter = NuisanceFilter(NuisanceSet([pattern], model), Zones())
    assert not get_passed_times(nuisance_filter, lambda _: WIDE_BOX, BLUE_BGR, WIDE_BOX_END)


def test_non_finite_secondary_embedding_is_rejected():
    pattern = NuisancePattern({}, np.ones((1, 3)))
    damaged = replace(pattern, secondary_patterns=[NuisancePattern({}, np.full((1, 3), np.nan))])
    with np.errstate(invalid="ignore"), pytest.raises(ValueError, match="not finite"):
        create_nuisance_model().parse_pattern(damaged.to_json())


@pytest.mark.parametrize(("bgr", "expected_regions"), [(RED_BGR, [NUISANCE_BOX]), (None, [])])
def test_fire_regions_list_intended_flame_while_it_matches(bgr, expected_regions):
    nuisance_filter = create_filter([observe(bgr=bgr)])
    assert not get_passed_times(nuisance_filter, lambda _: NUISANCE_BOX, bgr)
    assert nuisance_filter.fire_regions == expected_regions
    assert get_passed_times(nuisance_filter, lambda _: NUISANCE_BOX, BLUE_BGR, start_s=10, end_s=14)
    assert not nuisance_filter.fire_regions


@pytest.mark.parametrize(("fire_view_count", "is_intended_flame"), [(1, False), (4, True)])
def test_intended_flame_needs_fire_in_most_views(fire_view_count, is_intended_flame):
    colours = [(0, 80 + index * 20, 255) if index < fire_view_count else (index * 20,) * 3 for index in range(5)]
    observations = [observe(bgr=bgr) for bgr in colours]
    pattern = learn_pattern(observations, "flame", NUISANCE_BOX, Zones(), create_nuisance_model())
    assert pattern.extents["flame"].is_intended_flame == is_intended_flame
