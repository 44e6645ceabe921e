"""Learning a nuisance, and suppressing the candidates that match it."""

import json
from concurrent.futures import Future
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emberwatch.core.detection import Detection
from emberwatch.core.errors import EmberwatchError
from emberwatch.core.frame import ArrayFrame
from emberwatch.core.geometry import Box
from emberwatch.core.zones import Zone, Zones
from emberwatch.detectors.verifier import nuisance
from emberwatch.detectors.verifier.nuisance import (
    NuisanceModel,
    NuisanceParameters,
    NuisancePattern,
    NuisanceSet,
    PatternSelection,
)
from emberwatch.detectors.verifier.nuisance_learning import Observation, learn_pattern
from emberwatch.detectors.verifier.scene_verifier import RETRY_INTERVAL_S, VerifierResult, get_bundled_model
from emberwatch.detectors.verifier.verified_detector import VerifiedDetector
from emberwatch.inference.model import ModelError
from tests.detectors.verifier.test_verified_detector import ScriptedFirstStage
from tests.nuisance_doubles import BLUE_BGR, RED_BGR, create_nuisance_model

PARAMETERS = NuisanceParameters()
NUISANCE_BOX, OTHER_BOX = Box(0.2, 0.4, 0.3, 0.6), Box(0.7, 0.4, 0.8, 0.6)
CENTRE_BOX = Box(0.23, 0.45, 0.27, 0.55)


def render_frame(timestamp_s, bgr=None, box=CENTRE_BOX):
    image = np.full((90, 160, 3), 60, np.uint8)
    if bgr:
        image[box.to_slices((160, 90))] = bgr
    return ArrayFrame(timestamp_s, image)


def observe(box=NUISANCE_BOX, kind="flame", normalised_score=1.5, bgr=None):
    return Observation(render_frame(0, bgr), Detection(kind, box, 0.9, normalised_score))


def create_detector(get_candidates=lambda _: [("flame", NUISANCE_BOX, 1.5)], learned_bgr=None, model=None, zones=None):
    model, zones = model or create_nuisance_model(), zones or Zones()
    pattern = learn_pattern([observe(bgr=learned_bgr)], "flame", NUISANCE_BOX, zones, model)
    detector = VerifiedDetector(ScriptedFirstStage(get_candidates), model.verifier, zones, "normal")
    detector.set_nuisances(NuisanceSet([pattern], model))
    return detector


def get_alarm_times(detector, duration_s, get_bgr=lambda _: None, min_score=1.0):
    return [
        timestamp_s
        for timestamp_s in np.arange(0, duration_s, 0.25)
        for detection in detector.process_frame(render_frame(timestamp_s, get_bgr(timestamp_s)))
        if detection.normalised_score >= min_score
    ]


@pytest.mark.parametrize("bgr", [None, RED_BGR])
def test_nuisance_raises_no_prealarm_and_is_rarely_encoded(bgr):
    model = create_nuisance_model()
    assert not get_alarm_times(create_detector(learned_bgr=bgr, model=model), 300, lambda _: bgr, min_score=0)
    assert model.verifier.encoder.view_count <= 3 + 300 / PARAMETERS.max_sample_interval_s


def test_flickering_nuisance_is_rarely_encoded():
    model, rng = create_nuisance_model(), np.random.default_rng(0)
    assert not get_alarm_times(create_detector(model=model), 300, lambda _: (int(rng.integers(255)),) * 3)
    assert model.verifier.encoder.view_count <= 2 * 300 / PARAMETERS.max_sample_interval_s


def test_samples_are_rate_limited_when_every_frame_differs():
    model = create_nuisance_model()
    model = replace(model, parameters=replace(model.parameters, max_thumbnail_change=-1.0))
    assert not get_alarm_times(create_detector(model=model), 300)
    assert model.verifier.encoder.view_count <= 3 + PARAMETERS.change_burst_count + 300 / PARAMETERS.change_interval_s


@pytest.mark.parametrize(("bgr", "expected_view_count"), [(RED_BGR, 1), (None, 2)])
def test_boxes_share_one_crop_only_in_intended_flame(bgr, expected_view_count):
    model, large_box = create_nuisance_model(), NUISANCE_BOX.expand(0.1)
    pattern = learn_pattern([observe(large_box, bgr=bgr)], "flame", large_box, Zones(), model)
    detector = create_detector(lambda _: [("flame", large_box, 1.5), ("flame", CENTRE_BOX, 1.2)], model=model)
    detector.set_nuisances(NuisanceSet([pattern], model))
    model.verifier.encoder.view_count = 0
    assert not get_alarm_times(detector, 20, lambda _: bgr)
    assert model.verifier.encoder.view_count == expected_view_count


@pytest.mark.parametrize(
    ("kind", "box"),
    [("flame", OTHER_BOX), ("smoke", NUISANCE_BOX), ("flame", NUISANCE_BOX.expand(0.045))],
    ids=["elsewhere", "other class", "larger"],
)
def test_same_appearance_outside_extent_alarms_without_delay(kind, box):
    detector = create_detector(lambda _: [("flame", NUISANCE_BOX, 1.8), (kind, box, 1.5)])
    assert get_alarm_times(detector, 2) == list(np.arange(0.5, 2, 0.25))


@given(onset_s=st.floats(0, 70), bgr=st.sampled_from([RED_BGR, BLUE_BGR]), period_s=st.sampled_from([3, 40, 1000]))
def test_new_appearance_at_nuisance_position_alarms_promptly(onset_s, bgr, period_s):
    def get_candidates(timestamp_s):
        return [("flame", NUISANCE_BOX, 1.5)] * int(timestamp_s >= onset_s or timestamp_s % period_s < period_s / 3)

    alarm_times_s = get_alarm_times(
        create_detector(get_candidates), onset_s + 3, lambda timestamp_s: bgr if timestamp_s >= onset_s else None
    )
    assert alarm_times_s
    assert alarm_times_s[0] >= onset_s


@pytest.mark.parametrize(("duration_s", "should_alarm"), [(0.5, False), (5, True)])
def test_marginal_mismatch_must_repeat(duration_s, should_alarm):
    model = create_nuisance_model()
    model = replace(model, parameters=replace(model.parameters, max_logit_increase=9.0))  # red adds 9.95
    alarm_times_s = get_alarm_times(
        create_detector(model=model), 20, lambda timestamp_s: RED_BGR if 10 <= timestamp_s < 10 + duration_s else None
    )
    assert bool(alarm_times_s) == should_alarm


@pytest.mark.parametrize(("learned_logits", "is_match"), [([12, 12], False), ([8, 12], True)])
def test_logit_limit_is_wider_for_flickering_nuisance(learned_logits, is_match):
    def create_embedding(logit):
        return np.array([1, 0, (logit - 10) / 100])

    pattern = NuisancePattern({}, np.stack([create_embedding(logit) for logit in learned_logits]))
    sample = VerifierResult(logit := 12.5 + PARAMETERS.max_logit_increase, create_embedding(logit), None)
    novelty = NuisanceSet([pattern], create_nuisance_model()).compute_novelty([PatternSelection(pattern)], sample)
    assert (novelty < 1) == is_match


def test_nuisance_is_suppressed_again_after_occlusion():
    alarm_times_s = get_alarm_times(create_detector(), 60, lambda timestamp_s: BLUE_BGR if timestamp_s < 5 else None)
    assert 5 <= alarm_times_s[-1] < 12


def test_change_in_masked_zone_does_not_cause_mismatch():
    zones = Zones([Zone("lamp", ((0.21, 0.42), (0.29, 0.42), (0.29, 0.58), (0.21, 0.58)), frozenset())])
    assert not get_alarm_times(create_detector(zones=zones), 40, lambda _: RED_BGR)


def test_removal_restores_alarm():
    detector = create_detector()
    detector.set_nuisances(None)
    assert get_alarm_times(detector, 1)


def test_encoder_failure_alarms_until_recovery():
    model = create_nuisance_model()
    detector = create_detector(model=model)

    def break_encoder(timestamp_s):
        model.verifier.encoder.error = ModelError("damaged") if timestamp_s < 10 else None
        assert timestamp_s != 9 or detector.verifier_status.state == "failed"

    alarm_times_s = get_alarm_times(detector, RETRY_INTERVAL_S + 20, break_encoder)
    assert alarm_times_s[0] <= 1.5
    assert RETRY_INTERVAL_S <= alarm_times_s[-1] < RETRY_INTERVAL_S + 5


@pytest.mark.parametrize("is_moving", [False, True])
def test_stalled_encoder_alarms_after_timeouts(is_moving):
    class StalledExecutor:
        def submit(self, function):
            return Future()

    def get_candidates(timestamp_s):
        return [("flame", CENTRE_BOX if is_moving and timestamp_s % 4 < 2 else NUISANCE_BOX, 1.5)]

    model = create_nuisance_model(StalledExecutor())
    detector = create_detector(get_candidates, model=model)
    expected_s = PARAMETERS.timeout_s + model.verifier.parameters.timeout_s
    assert get_alarm_times(detector, expected_s + 2)[0] == pytest.approx(expected_s, abs=0.6)
    assert detector.verifier_status.state == "slow"


def test_learned_extent_covers_only_connected_detections():
    chain = [Box(0.28, 0.4, 0.4, 0.6), Box(0.38, 0.4, 0.5, 0.7)]
    observations = [
        *map(observe, [NUISANCE_BOX, OTHER_BOX, *chain]),
        observe(Box(0, 0, 1, 1), normalised_score=0.1),
        observe(Box(0, 0, 1, 1), "smoke", 0.49),
    ]
    extents = learn_pattern(observations, "flame", NUISANCE_BOX, Zones(), create_nuisance_model()).extents
    assert extents == {"flame": (Box(0.2, 0.4, 0.5, 0.7), chain[1].area, False, False)}


def test_other_fire_class_is_learned_from_prealarm_at_same_position():
    observations = [observe(), observe(CENTRE_BOX, "smoke", 0.6), observe(OTHER_BOX, "smoke")]
    extents = learn_pattern(observations, "flame", NUISANCE_BOX, Zones(), create_nuisance_model()).extents
    assert extents["smoke"].region == CENTRE_BOX


def test_learning_encodes_limited_number_of_distinct_views():
    observations = [observe(bgr=(intensity,) * 3) for intensity in range(40, 100)] + [observe(bgr=BLUE_BGR)]
    model = create_nuisance_model()
    pattern = learn_pattern(observations, "flame", NUISANCE_BOX, Zones(), model)
    assert len(pattern.embeddings) == PARAMETERS.view_count
    assert pattern.embeddings[:, 1].max() > 0.9
    restored = model.parse_pattern(json.loads(json.dumps(pattern.to_json())))
    assert restored.extents == pattern.extents
    assert np.array_equal(restored.embeddings, pattern.embeddings)


def test_learning_rejects_recording_without_alarm_detection():
    with pytest.raises(EmberwatchError, match="no flame detection at the position"):
        learn_pattern([observe(OTHER_BOX)], "flame", NUISANCE_BOX, Zones(), create_nuisance_model())


def test_manifest_overrides_parameters(monkeypatch):
    model = get_bundled_model()
    model = replace(model, thresholds={**model.thresholds, "nuisance": {"max_distance": 0.01}})
    monkeypatch.setattr(nuisance, "get_bundled_model", lambda: model)
    assert NuisanceModel.load_bundled().parameters == replace(PARAMETERS, max_distance=0.01)
