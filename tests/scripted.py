"""Scripted detectors, for testing the code that drives a detector."""

import numpy as np

from emberwatch.core.detection import Detection
from emberwatch.core.frame import ArrayFrame
from emberwatch.core.geometry import Box

DETECTION_BOX = Box(0.25, 0.5, 0.5, 0.75)


class ScriptedDetector:
    """Reports DETECTION_BOX for each fire class to which `get_normalised_scores(frame)` gives a positive score."""

    def __init__(self, get_normalised_scores, interval_s=0.25):
        self._get_normalised_scores = get_normalised_scores
        self.interval_s = interval_s

    def process_frame(self, frame):
        scores = self._get_normalised_scores(frame)
        return [Detection(fire_class, DETECTION_BOX, 0.9, score) for fire_class, score in scores.items() if score > 0]

    detect_in_image = process_frame


def create_red_detector(*_):
    """Return a detector that confirms flame immediately whenever DETECTION_BOX is red."""

    def get_normalised_scores(frame):
        blue, _, red = frame.crop(DETECTION_BOX, (4, 4)).mean(axis=(0, 1))
        return {"flame": (red - blue) / 100}

    return ScriptedDetector(get_normalised_scores)


def generate_blank_frames(timestamps_s):
    return (ArrayFrame(float(timestamp_s), np.zeros((4, 4, 3), np.uint8)) for timestamp_s in timestamps_s)


class ScriptedEncoder:
    """An `ImageEncoder` that counts its views and raises `error`, if set. Subclasses define `compute_embedding`."""

    def __init__(self, error=None):
        self.error, self.view_count = error, 0

    def open(self):
        if self.error:
            raise self.error

    def embed_image(self, bgr):
        self.open()
        self.view_count += 1
        return self.compute_embedding(bgr)
