"""The decision rules from which cross-validation selects one, and the ablations of a rule."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from emberwatch.core.detection import FireClass
from emberwatch.detectors.verifier.parameters import VerifierParameters
from emberwatch.detectors.warehouse.fusion import FusionParameters
from emberwatch.detectors.warehouse.parameters import FirstStageParameters

_ROI_LOGIT_PENALTY = 0.0  # a penalty missed small flames, and a bonus added false alarms
_NO_MOTION_VETO = -30.0


@dataclass(frozen=True)
class FirstStageRule:
    """Every number of the first stage: the `fusion` of each fire class, and the other `parameters`."""

    fusion: Mapping[FireClass, FusionParameters]
    parameters: FirstStageParameters = field(default_factory=FirstStageParameters)

    def replace_fusion(self, **changes: Any) -> "FirstStageRule":
        """Return a copy with `changes` to the fusion parameters of each fire class."""
        return replace(self, fusion={name: replace(fusion, **changes) for name, fusion in self.fusion.items()})

    def replace_parameter(self, group_name: str, **changes: Any) -> "FirstStageRule":
        """Return a copy with `changes` to the attribute `group_name` of `parameters`."""
        group = replace(getattr(self.parameters, group_name), **changes)
        return replace(self, parameters=replace(self.parameters, **{group_name: group}))

    def to_manifest(self) -> dict[str, Any]:
        """Return the "thresholds" of a warehouse manifest."""
        # No dilation in a region of interest: a small flame stays in its cell, and an illuminated insect does not.
        roi_fusion = replace(self.fusion["flame"], dilation_radius=0, feature_weights={})
        return {
            **{fire_class: fusion.to_manifest() for fire_class, fusion in self.fusion.items()},
            "close_up": roi_fusion.to_manifest(),
            "close_up_doubt": _ROI_LOGIT_PENALTY,
            **self.parameters.to_manifest(),
        }


def _create_first_stage_rule(bias: float, min_motion_logit: float) -> FirstStageRule:
    flame = FusionParameters(
        appearance_weight=0.9,
        motion_weight=0.35,
        verifier_weight=0.65,
        bias=bias,
        min_motion_logit=min_motion_logit,
        time_constant_s=2.5,
        alarm_threshold=0.5,
        image_threshold=0.9,  # fitted separately
        dilation_radius=1,
    )
    # Smoke has no outline and moves slowly, so its logits are lower.
    smoke = replace(flame, bias=bias + 1.5, min_motion_logit=min_motion_logit + 0.75)
    # Not the default, which also serves site models with older networks.
    return FirstStageRule({"flame": flame, "smoke": smoke}).replace_parameter("cell_verifier", run_logit=2)


FIRST_STAGE_RULES = [
    _create_first_stage_rule(bias, min_motion_logit)
    for bias in (-3.75, -2.75, -1.75, -0.75)
    for min_motion_logit in (-1.5, -2.75)
]

_BASE_VERIFIER_PARAMETERS = VerifierParameters(
    first_stage_exponent=0.4,
    logit_weight=0.4,
    logit_threshold=0.0,
    may_promote=True,
    crop_weight=0.5,
    crop_rejection_margin=2.0,
    crop_scale=1.8,
    min_crop_fraction=0.3,
    tiny_fraction=0.04,
    tiny_crop_fraction=0.15,
    tiny_logit_threshold=-1.5,
    min_candidate_score=0.25,
    sample_count=3,
    decisive_margin=2.0,
    sample_interval_s=0.95,
    max_sample_interval_s=20.0,
    backoff_gain=2.0,
    max_thumbnail_change=40.0,
    max_score_growth=1.5,
    max_reuse_age_s=1.6,
    latency_s=0.45,
    timeout_s=6.0,
    track_lifetime_s=60.0,
)
VERIFIER_PARAMETERS = [
    replace(_BASE_VERIFIER_PARAMETERS, first_stage_exponent=exponent, logit_threshold=threshold)
    for exponent, threshold in itertools.product((0.25, 0.6), (-1.5, -1.0, -0.75, -0.5, 0.0, 0.5, 1.0))
]
# A veto of haze outdoors. The threshold is below 0, so that an ambiguous scene alarms.
INDOOR_PARAMETERS = replace(
    _BASE_VERIFIER_PARAMETERS,
    first_stage_exponent=0.0,
    may_promote=False,
    logit_threshold=-1.0,
    crop_rejection_margin=100.0,
)


def create_ablations(rule: FirstStageRule) -> dict[str, FirstStageRule]:
    """Return `rule` and its variants by name. Each variant removes one part, or adds one classical feature."""
    return {
        "The selected rule": rule,
        "Without the motion network": rule.replace_fusion(motion_weight=0.0, min_motion_logit=_NO_MOTION_VETO),
        "Without the veto of static cells": rule.replace_fusion(min_motion_logit=_NO_MOTION_VETO),
        "Without the cell verifier": rule.replace_fusion(verifier_weight=0.0, appearance_weight=1.4),
        "Without strobe rejection": rule.replace_parameter("strobe", min_score=1.0),
        "Without drift compensation": rule.replace_parameter("accumulation", max_drift=0.0),
        "Without regions of interest": rule.replace_parameter("cascade", max_roi_count=0),
        "Without stabilisation": rule.replace_parameter("stabiliser", max_shift_px=0.0),
        "Without obscuration": rule.replace_parameter("obscuration", min_fraction=2.0),
        "With flicker": rule.replace_fusion(feature_weights={"flicker": 1.0}),
        "With wavelet energy": rule.replace_fusion(feature_weights={"wavelet_energy": -1.0}),
        "With growth": rule.replace_fusion(feature_weights={"growth": 1.0}),
        "With centroid movement": rule.replace_fusion(feature_weights={"centroid_movement": -1.0}),
    }
