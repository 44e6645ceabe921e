"""A learned flame raises the logit of every view that includes it, which must not confirm another candidate."""

from dataclasses import replace

import numpy as np
import pytest

from emberwatch.core.detection import Detection
from emberwatch.core.zones import Zones
from emberwatch.detectors.verifier.nuisance import NuisanceSet
from emberwatch.detectors.verifier.nuisance_learning import Observation, learn_pattern
from emberwatch.detectors.verifier.verified_detector import VerifiedDetector
from tests.detectors.verifier.test_verified_detector import LEFT_BOX, RIGHT_BOX, ScriptedFirstStage, render_frame
from tests.nuisance_doubles import create_nuisance_model


@pytest.mark.parametrize(
    ("candidate", "red_boxes", "should_alarm"),
    [
        (("smoke", LEFT_BOX, 0.4), [LEFT_BOX], False),
        (("smoke", LEFT_BOX, 1.5), [LEFT_BOX], True),
        (("flame", RIGHT_BOX, 0.4), [LEFT_BOX], False),
        (("flame", RIGHT_BOX, 0.4), [LEFT_BOX, RIGHT_BOX], True),
    ],
    ids=["weak smoke on it", "confirmed smoke on it", "weak candidate elsewhere", "weak fire elsewhere"],
)
def test_intended_flame_does_not_promote_other_candidate(candidate, red_boxes, should_alarm):
    model = create_nuisance_model()
    head = replace(model.verifier.head, bias=-2.0)  # a view with red has a logit of 8
    parameters = replace(model.parameters, intended_flame_logit=2.0)
    model = replace(model, verifier=replace(model.verifier, head=head), parameters=parameters)
    observation = Observation(render_frame(0, [LEFT_BOX]), Detection("flame", LEFT_BOX, 0.9, 1.5))
    first_stage = ScriptedFirstStage(lambda _: [("flame", LEFT_BOX, 1.5), candidate])
    detector = VerifiedDetector(first_stage, model.verifier, Zones(), "normal")
    detector.set_nuisances(NuisanceSet([learn_pattern([observation], "flame", LEFT_BOX, Zones(), model)], model))
    frames = (render_frame(timestamp_s, red_boxes) for timestamp_s in np.arange(0, 10, 0.25))
    assert any(detection.confirmed for frame in frames for detection in detector.process_frame(frame)) == should_alarm
