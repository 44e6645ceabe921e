"""What the verifier remembers about one candidate: its latest logits, and when it needs another sample."""

import statistics
from collections import deque
from dataclasses import dataclass

import cv2

from emberwatch.core.arrays import Image
from emberwatch.core.detection import ALARM_THRESHOLD, Detection
from emberwatch.core.geometry import Box
from emberwatch.detectors.verifier.parameters import VerifierParameters

_MAX_NORMALISED_SCORE = 2.0
_MAX_UNCONFIRMED_SCORE = 0.99
_MIN_BACKOFF_FACTOR = 0.25
_COLOUR_TOLERANCE_GROWTH = 1.2


@dataclass(frozen=True)
class CandidateSnapshot:
    """A candidate as it was when it was sampled. `thumbnail` is `crop_box` as a few uint8 BGR pixels.

    `required_logit` is the mean logit that would have confirmed it.
    """

    timestamp_s: float
    detection: Detection
    crop_box: Box
    thumbnail: Image
    is_tiny: bool
    required_logit: float


class CandidateTrack:
    """The detections of one fire class that overlap from frame to frame. `detection` is the latest."""

    def __init__(self, detection: Detection, timestamp_s: float, parameters: VerifierParameters) -> None:
        self.detection, self.last_seen_s = detection, timestamp_s
        self.snapshot: CandidateSnapshot | None = None
        self.is_accepted = self.has_verdict = False
        self.sample_due_s = self._unchanged_since_s = timestamp_s
        self._deadline_s = timestamp_s + parameters.timeout_s
        self._parameters = parameters
        self._sampled_score = 0.0  # the highest first-stage score of any snapshot
        self._max_colour_change = parameters.max_thumbnail_change
        self._logits: deque[float] = deque(maxlen=parameters.sample_count)

    def is_sample_due(self, timestamp_s: float) -> bool:
        """Return whether to sample the candidate. An accepted one has raised its alarm, so it is sampled rarely."""
        if self.is_accepted and self.snapshot:
            return timestamp_s >= self.snapshot.timestamp_s + self._parameters.max_sample_interval_s
        return timestamp_s >= self.sample_due_s

    def is_overdue(self, timestamp_s: float) -> bool:
        """Return whether a sample is so late that the first stage must decide alone."""
        return timestamp_s > self._deadline_s

    def add_sample(self, snapshot: CandidateSnapshot, logit: float) -> None:
        """Record the verifier's result for `snapshot`, and schedule the next sample."""
        parameters = self._parameters
        self.snapshot = snapshot
        self._sampled_score = max(self._sampled_score, snapshot.detection.normalised_score)
        self._logits.append(logit)
        margins = [
            (value - snapshot.required_logit) / parameters.decisive_margin
            for value in (logit, statistics.fmean(self._logits))
        ]
        if min(margins) < 0 < max(margins):
            self._unchanged_since_s = snapshot.timestamp_s
        margin = min(map(abs, margins))
        self.has_verdict = len(self._logits) > 1 or margin >= 1
        # The longer and clearer a verdict has stood, the less likely the next sample is to change it.
        backoff_factor = max(parameters.backoff_gain * margin**2, _MIN_BACKOFF_FACTOR)
        interval_s = (snapshot.timestamp_s - self._unchanged_since_s + parameters.sample_interval_s) * backoff_factor
        interval_s = min(max(interval_s, parameters.sample_interval_s), parameters.max_sample_interval_s)
        self.sample_due_s = snapshot.timestamp_s + interval_s
        # A late sample of an unchanged candidate is no reason to discard its verdict at once.
        grace_s = parameters.max_sample_interval_s if self.has_verdict else 0.0
        self._deadline_s = self.sample_due_s + parameters.timeout_s + grace_s

    def check_for_change(self, timestamp_s: float, thumbnail: Image) -> None:
        """Bring the next sample forward if the candidate has strengthened, left its crop or changed colour.

        `thumbnail` shows the snapshot's crop now. Each limit that is passed rises, so a nuisance that keeps flickering
        within the same range is not sampled again for that.
        """
        assert self.snapshot
        parameters, score = self._parameters, self.detection.normalised_score
        colour_change = float(cv2.absdiff(thumbnail, self.snapshot.thumbnail).max())
        has_grown = score > self._sampled_score * parameters.max_score_growth
        has_moved = not self.snapshot.crop_box.contains_point(*self.detection.box.centre)
        if colour_change > self._max_colour_change:
            self._max_colour_change = colour_change * _COLOUR_TOLERANCE_GROWTH
        elif not has_grown and not has_moved:
            return
        self._unchanged_since_s = timestamp_s
        self.sample_due_s = min(self.sample_due_s, self.snapshot.timestamp_s + parameters.sample_interval_s)
        self._deadline_s = min(self._deadline_s, timestamp_s + parameters.timeout_s)

    def resume(self, timestamp_s: float) -> None:
        """Restart the timeout of a candidate that reappears, as it could not be sampled while it was absent."""
        self._deadline_s = max(self._deadline_s, timestamp_s + self._parameters.timeout_s)

    def update_score(self, timestamp_s: float, may_promote: bool, alarm_threshold: float) -> float:
        """Return the verified normalised score. It exceeds the first stage's only if `may_promote`.

        `alarm_threshold` is the fused score that confirms the candidate: 1 at normal sensitivity.
        """
        first_stage_score = self.detection.normalised_score
        if self.is_overdue(timestamp_s) or (self.is_accepted and self.detection.confirmed):
            return first_stage_score  # smoke that hides a confirmed fire must not clear it
        if not self.has_verdict or self.snapshot is None:
            return min(first_stage_score, _MAX_UNCONFIRMED_SCORE)
        logit = statistics.fmean(self._logits)
        score = self._parameters.fuse_scores(first_stage_score, logit) / alarm_threshold
        if self.snapshot.is_tiny and logit >= self._parameters.tiny_logit_threshold:
            score = max(score, first_stage_score)
        score = min(score, _MAX_NORMALISED_SCORE if may_promote and score >= ALARM_THRESHOLD else first_stage_score)
        self.is_accepted = score >= ALARM_THRESHOLD
        return score
