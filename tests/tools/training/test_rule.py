from dataclasses import replace
from pathlib import Path

import numpy as np

from emberwatch.core.frame import ArrayFrame
from emberwatch.core.options import DetectorOptions
from emberwatch.core.replay import replay_frames
from emberwatch.core.zones import Zones
from emberwatch.detectors.verifier.scene_verifier import SceneVerifier
from emberwatch.detectors.warehouse.detector import WarehouseDetector
from emberwatch.detectors.warehouse.parameters import FirstStageParameters
from emberwatch.inference.model import Model
from emberwatch.synthetic.fire import FireRenderer
from emberwatch.synthetic.warehouse import render_warehouse
from emberwatch_tools.data.corpus import Clip
from emberwatch_tools.training.rule.grid import FIRST_STAGE_RULES, VERIFIER_PARAMETERS, create_ablations
from emberwatch_tools.training.rule.replay import create_first_stages, replay_rules
from emberwatch_tools.training.rule.runs import AS_RECORDED, ClipRun
from emberwatch_tools.training.rule.selection import cross_validate, select_rule
from emberwatch_tools.training.verifier.embedding_cache import CachedEncoder
from tests.detectors.verifier.test_verified_detector import (
    IDENTITY_HEAD,
    LEFT_BOX,
    RednessEncoder,
    ScriptedFirstStage,
    render_frame,
)

FIRE_CLIP = Clip(Path("a.mp4"), "a.mp4", "train", "flame", "realtime", {"flame": 0.0}, 10.0, None, True, "day", "", "a")


def create_verifier_rules(thresholds):
    return [replace(VERIFIER_PARAMETERS[0], logit_threshold=value) for value in thresholds]


def test_selection_prefers_broad_minimum_to_isolated_one():
    costs = np.array([[[9] * 8, [9, 0, 9, 9, 1, 1, 1, 9]]])
    assert select_rule(costs, create_verifier_rules(np.arange(8) / 2)) == (1, 5)


def test_selection_skips_end_of_threshold_range():
    assert select_rule(np.array([[[1, 1, 3, 9]]]), create_verifier_rules(np.arange(4) / 2)) == (0, 1)


def test_cross_validation_scores_each_fold_with_rule_of_other_folds():
    # Each fold's fire is detected only by the rule that misses the other fold's.
    outcomes = np.zeros((2, 1, 3, 2))
    outcomes[0, 0, 0, 0] = outcomes[1, 0, 1, 0] = np.nan
    runs = [ClipRun(FIRE_CLIP, AS_RECORDED, fold) for fold in (0, 1)]
    row = cross_validate(runs, outcomes, create_verifier_rules((0, 9))).rows[0]
    assert (row["caught"], row["fires"]) == (0, 2)


def test_replay_scores_each_rule_and_encodes_each_view_once(tmp_path):
    encoder = RednessEncoder()
    verifiers = [
        SceneVerifier(CachedEncoder(encoder, tmp_path), IDENTITY_HEAD, rule)
        for rule in create_verifier_rules((0.0, 9.0))
    ]
    frames = (render_frame(index / 4, [LEFT_BOX]) for index in range(40))
    first_stages = [ScriptedFirstStage(lambda _, score=score: [("flame", LEFT_BOX, score)]) for score in (0.5, 1.5)]
    outcomes = replay_rules(frames, [*first_stages, ScriptedFirstStage(lambda _: [])], verifiers)
    assert np.isfinite(outcomes[..., 0]).tolist() == [[True, False, False], [True, False, True], [False] * 3]
    assert encoder.view_count == 2


def test_first_stages_with_shared_networks_match_uncached_detector():
    model, rules = Model.load("warehouse"), [FIRST_STAGE_RULES[2], FIRST_STAGE_RULES[-1]]
    background, fire = render_warehouse()[::2, ::2], FireRenderer(0.5, 0.8, 0.2)
    frames = [ArrayFrame(index / 4, fire.render(background, 9 + index / 4)) for index in range(10)]
    for rule, first_stage in zip(rules, create_first_stages(model, rules), strict=True):
        detector = WarehouseDetector(
            replace(model, thresholds=rule.to_manifest()), DetectorOptions(runtime="tflite"), Zones()
        )
        expected = [result.detections for result in replay_frames(detector, frames)]
        assert any(expected)
        assert [result.detections for result in replay_frames(first_stage, frames)] == expected


def test_each_ablation_reaches_detector_through_manifest():
    ablations = create_ablations(FIRST_STAGE_RULES[0]).values()
    assert len({repr(rule.to_manifest()) for rule in ablations}) == len(ablations)
    assert all(FirstStageParameters.from_manifest(rule.to_manifest()) == rule.parameters for rule in ablations)
