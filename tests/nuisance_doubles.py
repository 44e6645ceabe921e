"""A scene verifier that confirms every candidate, so that only a learned nuisance can prevent an alarm."""

from dataclasses import replace

import numpy as np

from emberwatch.detectors.verifier.head import VerifierHead
from emberwatch.detectors.verifier.nuisance import NuisanceModel, NuisanceParameters
from emberwatch.detectors.verifier.scene_verifier import SceneVerifier, get_bundled_verifier
from emberwatch.detectors.verifier.verified_detector import VerifiedDetector
from tests.scripted import ScriptedDetector, ScriptedEncoder

RED_BGR, BLUE_BGR = (0, 80, 255), (255, 40, 0)


class ColourEncoder(ScriptedEncoder):
    """Blue rotates its embedding far. Red rotates it slightly, in the direction that raises the logit, as fire does."""

    def compute_embedding(self, bgr):
        red_excess = bgr[..., 2].astype(int) - bgr[..., 0]
        embedding = np.array([1, 3 * (red_excess.min() < -150), 0.1 * (red_excess.max() > 150)], np.float32)
        return embedding / np.linalg.norm(embedding)


def create_nuisance_model(executor=None, encoder_checksum="colour"):
    head = VerifierHead(np.zeros((1, 3)), np.zeros((1, 3)), 0.0, np.array([0, 0, 100.0]), 10.0)
    parameters = replace(get_bundled_verifier("fire").parameters, latency_s=0.45)
    verifier = SceneVerifier(ColourEncoder(), head, parameters, executor)
    nuisance_parameters = NuisanceParameters(intended_flame_logit=15.0, max_secondary_logit=14.0)
    return NuisanceModel(verifier, nuisance_parameters, encoder_checksum)


def create_nuisance_dependencies(model):
    """Return the arguments of a ServiceHarness whose scripted detections pass through the verifier of `model`."""

    def create_detector(options, zones, _):
        first_stage = ScriptedDetector(lambda frame: frame.scripted_scores)
        return VerifiedDetector(first_stage, model.verifier, zones, options.sensitivity)

    return {"create_detector": create_detector, "load_nuisance_model": lambda: model}


def record_false_alarm(harness, camera_name="dock"):
    """Start a standing flame detection, run until its incident is recorded in full, and return the incident's id."""
    harness.set_fire(camera_name, normalised_score=1.5).run_for(7).service.wait_for_journal(20)
    return harness.journal.list_incidents(1)[0].id
