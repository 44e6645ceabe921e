"""The verifier's decision rule, with the bundled parameters and an encoder that responds to redness."""

from concurrent.futures import Future
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emberwatch.core.detection import Detection
from emberwatch.core.frame import ArrayFrame
from emberwatch.core.geometry import Box
from emberwatch.core.zones import Zone, Zones
from emberwatch.detectors.verifier.head import VerifierHead
from emberwatch.detectors.verifier.parameters import VerifierParameters
from emberwatch.detectors.verifier.scene_verifier import SceneVerifier
from emberwatch.detectors.verifier.verified_detector import RETRY_INTERVAL_S, VerifiedDetector
from emberwatch.inference.image_encoder import InsufficientMemoryError
from emberwatch.inference.model import Model, ModelError
from tests.scripted import ScriptedEncoder

PARAMETERS = VerifierParameters(**Model.load("verifier").thresholds["fire"])
LEFT_BOX, RIGHT_BOX = Box(0.1, 0.4, 0.25, 0.6), Box(0.75, 0.4, 0.9, 0.6)
TINY_BOX = Box(0.5, 0.5, 0.52, 0.53)
IDENTITY_HEAD = VerifierHead(np.zeros((1, 1)), np.zeros((1, 1)), 0.0, np.ones(1), 0.0)


class RednessEncoder(ScriptedEncoder):
    """Its one-element embedding is 6 if the view has any red, and `negative_logit` otherwise."""

    def __init__(self, negative_logit=-6.0, error=None):
        super().__init__(error)
        self.negative_logit = negative_logit

    def compute_embedding(self, bgr):
        return np.array([6.0 if bgr[..., 2].max() > 200 else self.negative_logit])


class ScriptedFirstStage:
    interval_s = 0.25

    def __init__(self, get_candidates):
        self._get_candidates = get_candidates

    def process_frame(self, frame):
        return [Detection(kind, box, 0.5, score) for kind, box, score in self._get_candidates(frame.timestamp_s)]


class StalledExecutor:
    def submit(self, function):
        return Future()


def render_frame(timestamp_s, red_boxes):
    bgr = np.full((90, 160, 3), 60, np.uint8)
    for box in red_boxes:
        bgr[box.to_slices((160, 90))] = (0, 80, 255)
    return ArrayFrame(timestamp_s, bgr)


def create_detector(get_candidates, encoder=None, executor=None, zones=None, sensitivity="normal", **parameters):
    verifier = SceneVerifier(encoder or RednessEncoder(), IDENTITY_HEAD, replace(PARAMETERS, **parameters), executor)
    return VerifiedDetector(ScriptedFirstStage(get_candidates), verifier, zones or Zones(), sensitivity)


def get_confirmations(detector, duration_s, get_red_boxes=lambda _: (), start_s=0.0):
    """Return (timestamp_s, detection) for every confirmed detection."""
    return [
        (timestamp_s, detection)
        for timestamp_s in np.arange(start_s, duration_s, 0.25)
        for detection in detector.process_frame(render_frame(timestamp_s, get_red_boxes(timestamp_s)))
        if detection.confirmed
    ]


def test_encoder_is_not_used_without_candidates():
    encoder = RednessEncoder()
    assert not get_confirmations(create_detector(lambda _: [], encoder), 10, lambda _: [LEFT_BOX])
    assert encoder.view_count == 0


def test_weak_candidate_is_promoted_after_verifier_latency():
    detector = create_detector(lambda _: [("flame", LEFT_BOX, 0.3)])
    assert PARAMETERS.latency_s <= get_confirmations(detector, 5, lambda _: [LEFT_BOX])[0][0] <= 1


def test_veto_only_verifier_does_not_promote():
    detector = create_detector(lambda _: [("smoke", LEFT_BOX, 0.9)], may_promote=False)
    assert not get_confirmations(detector, 10, lambda _: [LEFT_BOX])


def test_weak_flame_inside_stronger_smoke_is_not_promoted():
    detector = create_detector(lambda _: [("smoke", LEFT_BOX, 0.8), ("flame", LEFT_BOX, 0.3)])
    assert {detection.kind for _, detection in get_confirmations(detector, 10, lambda _: [LEFT_BOX])} == {"smoke"}


@pytest.mark.parametrize(("margin", "max_extra_sample_count"), [(4.0, 0), (0.2, 12)])
def test_standing_nuisance_is_rejected_and_rarely_sampled(margin, max_extra_sample_count):
    encoder = RednessEncoder(PARAMETERS.compute_required_logit(1.5, 1.0) - margin)
    assert not get_confirmations(create_detector(lambda _: [("flame", LEFT_BOX, 1.5)], encoder), 300)
    assert encoder.view_count <= 2 * (300 / PARAMETERS.max_sample_interval_s + max_extra_sample_count)


def test_fire_at_position_of_rejected_nuisance_is_confirmed_promptly():
    detector = create_detector(lambda _: [("flame", LEFT_BOX, 1.5)])
    confirmations = get_confirmations(detector, 120, lambda timestamp_s: [LEFT_BOX] * int(timestamp_s >= 100))
    assert 100 < confirmations[0][0] <= 104


def test_fire_is_confirmed_beside_stronger_rejected_nuisance():
    detector = create_detector(lambda _: [("flame", LEFT_BOX, 1.8), ("flame", RIGHT_BOX, 0.5)])
    assert {detection.box for _, detection in get_confirmations(detector, 10, lambda _: [RIGHT_BOX])} == {RIGHT_BOX}


def test_confirmed_fire_stays_confirmed_when_hidden_from_verifier():
    detector = create_detector(lambda _: [("flame", LEFT_BOX, 1.5)])
    assert get_confirmations(detector, 90, lambda timestamp_s: [LEFT_BOX] * int(timestamp_s < 5))[-1][0] == 89.75


def test_acceptance_does_not_carry_over_to_later_candidate():
    detector = create_detector(lambda timestamp_s: [] if 5 < timestamp_s < 20 else [("flame", LEFT_BOX, 0.5)])
    assert get_confirmations(detector, 40, lambda timestamp_s: [LEFT_BOX] * int(timestamp_s <= 5))[-1][0] == 5


def test_tiny_candidate_is_vetoed_only_by_clearly_negative_crop():
    def run_with_logit(logit):
        return get_confirmations(create_detector(lambda _: [("flame", TINY_BOX, 1.1)], RednessEncoder(logit)), 10)

    assert run_with_logit(PARAMETERS.tiny_logit_threshold + 0.1)
    assert not run_with_logit(PARAMETERS.tiny_logit_threshold - 0.1)


def test_masked_fire_does_not_influence_verdict():
    furnace = Zone("furnace", ((0.2, 0), (1, 0), (1, 1), (0.2, 1)), frozenset())
    candidates, red_boxes = [("flame", Box(0.05, 0.4, 0.2, 0.6), 0.9)], [Box(0.22, 0.4, 0.4, 0.6)]
    assert get_confirmations(create_detector(lambda _: candidates), 10, lambda _: red_boxes)
    assert not get_confirmations(create_detector(lambda _: candidates, zones=Zones([furnace])), 10, lambda _: red_boxes)


def test_first_stage_alarms_after_timeout_of_stalled_verifier():
    detector = create_detector(
        lambda _: [("flame", LEFT_BOX, 1.2), ("smoke", RIGHT_BOX, 1.1)], executor=StalledExecutor()
    )
    confirmations = get_confirmations(detector, 10)
    assert confirmations[0][0] == pytest.approx(PARAMETERS.timeout_s, abs=0.3)
    assert {detection.kind for _, detection in confirmations} == {"flame", "smoke"}
    assert detector.verifier_status.state == "slow"


@pytest.mark.parametrize(
    ("encoder", "expected_state"),
    [
        (RednessEncoder(error=ModelError("damaged")), "failed"),
        (RednessEncoder(error=RuntimeError("kernel failed")), "failed"),
        (RednessEncoder(negative_logit=float("nan")), "failed"),
        (RednessEncoder(error=InsufficientMemoryError("512 MB")), "insufficient_memory"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_first_stage_alarms_at_once_without_working_verifier(encoder, expected_state):
    detector = create_detector(lambda _: [("flame", LEFT_BOX, 1.2)], encoder)
    assert get_confirmations(detector, 5)[0][0] <= 0.5
    assert detector.verifier_status.state == expected_state


def test_failed_verifier_recovers():
    encoder = RednessEncoder(error=ModelError("damaged"))
    detector = create_detector(lambda _: [("flame", LEFT_BOX, 1.2)], encoder)
    assert get_confirmations(detector, 5)
    encoder.error = None
    confirmations = get_confirmations(detector, RETRY_INTERVAL_S + 20, start_s=5)
    assert confirmations[-1][0] < RETRY_INTERVAL_S + 5
    assert detector.verifier_status.state == "ready"


@given(
    nuisance_scores=st.lists(st.sampled_from([0, 0.3, 0.8, 1.6]), min_size=6, max_size=6),
    nuisance_box=st.sampled_from([LEFT_BOX, RIGHT_BOX, TINY_BOX, Box(0, 0, 1, 1)]),
    nuisance_class=st.sampled_from(["flame", "smoke"]),
    is_stalled=st.booleans(),
)
def test_fire_is_confirmed_within_timeout_whatever_came_before(
    nuisance_scores, nuisance_box, nuisance_class, is_stalled
):
    def get_candidates(timestamp_s):
        score = nuisance_scores[min(int(timestamp_s // 5), 5)]
        return [(nuisance_class, nuisance_box, score)] * bool(score) + [("flame", LEFT_BOX, 1.5)] * int(
            timestamp_s >= 25
        )

    detector = create_detector(get_candidates, executor=StalledExecutor() if is_stalled else None)
    confirmations = get_confirmations(
        detector, 26 + PARAMETERS.timeout_s, lambda timestamp_s: [LEFT_BOX] * int(timestamp_s >= 25)
    )
    assert any(timestamp_s >= 25 and detection.box == LEFT_BOX for timestamp_s, detection in confirmations)


def test_tracks_of_one_fire_share_samples():
    encoder, smoke_box = RednessEncoder(), Box(0.1, 0.38, 0.25, 0.58)
    detector = create_detector(lambda _: [("flame", LEFT_BOX, 1.2), ("smoke", smoke_box, 1.1)], encoder)
    assert {detection.kind for _, detection in get_confirmations(detector, 60, lambda _: [LEFT_BOX])} == {
        "flame",
        "smoke",
    }
    assert encoder.view_count == 2


@pytest.mark.parametrize(
    ("watched_classes", "expected_view_count"), [({"flame", "smoke"}, 3), (set(), 3), ({"smoke"}, 4)]
)
def test_fire_classes_with_equal_masks_share_whole_frame_view(watched_classes, expected_view_count):
    zones = Zones([Zone("roof", ((0, 0), (1, 0), (1, 0.1), (0, 0.1)), frozenset(watched_classes))])
    encoder = RednessEncoder()
    detector = create_detector(lambda _: [("flame", LEFT_BOX, 1.2), ("smoke", RIGHT_BOX, 1.1)], encoder, zones=zones)
    assert get_confirmations(detector, 10, lambda _: [LEFT_BOX, RIGHT_BOX])
    assert encoder.view_count == expected_view_count


@given(first_stage_score=st.floats(0.25, 2), alarm_threshold=st.floats(0.5, 2))
def test_required_logit_reaches_alarm_threshold(first_stage_score, alarm_threshold):
    logit = PARAMETERS.compute_required_logit(first_stage_score, alarm_threshold)
    assert PARAMETERS.fuse_scores(first_stage_score, logit) == pytest.approx(alarm_threshold)


def test_weak_candidate_needs_fewer_views_than_strong_one_with_same_logit():
    def count_views(first_stage_score):
        encoder = RednessEncoder(negative_logit=-2.5)
        assert not get_confirmations(create_detector(lambda _: [("flame", LEFT_BOX, first_stage_score)], encoder), 20)
        return encoder.view_count

    assert count_views(0.3) <= 2 < 6 <= count_views(1.5)
