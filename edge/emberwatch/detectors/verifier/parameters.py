"""The numbers of the verifier's decision rule, as its manifest holds them."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class VerifierParameters:
    """How candidates are sampled, and how their logits combine with the first stage's score.

    Attributes:
        first_stage_exponent, logit_weight, logit_threshold: The terms of `fuse_scores`.
        may_promote: Whether the verifier may confirm a candidate that the first stage does not, or only veto.
        crop_weight: The weight of the crop's logit in a sample. The whole frame has the rest.
        crop_rejection_margin: If the crop's logit is this far below the required one, the whole frame is not encoded.
        crop_scale, min_crop_fraction: The crop's side, as a multiple of the box and of the frame's shorter side.
        tiny_fraction: A box below this fraction of the frame's longer side is tiny. The whole frame does not show
            it, so only a crop of `tiny_crop_fraction` is sampled.
        tiny_logit_threshold: For a tiny candidate, the logit below which the verifier vetoes the first stage.
        min_candidate_score: The first stage's normalised score from which a candidate is sampled.
        sample_count: How many of the latest samples are averaged.
        decisive_margin: How far the first sample must be from the required logit to decide alone.
        sample_interval_s, max_sample_interval_s: The interval grows between these while a verdict stands.
        backoff_gain: It is the verdict's age times this, times the square of its margin over `decisive_margin`.
        max_thumbnail_change, max_score_growth: A candidate is sampled again at once if any pixel of its crop's
            thumbnail changes by more intensity steps, or if its first-stage score grows by a larger factor.
        max_reuse_age_s: How long a crop's or a whole frame's logit also serves other samples.
        latency_s: How long after its frame a sample counts, so that recordings give the delay of a live camera.
        timeout_s: How long a candidate that the first stage confirms waits for a verdict before it alarms anyway.
        track_lifetime_s: How long a verdict is remembered after its candidate was last seen.
    """

    first_stage_exponent: float
    logit_weight: float
    logit_threshold: float
    may_promote: bool
    crop_weight: float
    crop_rejection_margin: float
    crop_scale: float
    min_crop_fraction: float
    tiny_fraction: float
    tiny_crop_fraction: float
    tiny_logit_threshold: float
    min_candidate_score: float
    sample_count: int
    decisive_margin: float
    sample_interval_s: float
    max_sample_interval_s: float
    backoff_gain: float
    max_thumbnail_change: float
    max_score_growth: float
    max_reuse_age_s: float
    latency_s: float
    timeout_s: float
    track_lifetime_s: float

    def fuse_scores(self, first_stage_score: float, logit: float) -> float:
        """Return the normalised score, 1 at the alarm threshold, of a candidate with the mean verifier `logit`."""
        log_score = self.first_stage_exponent * math.log(first_stage_score)
        return math.exp(log_score + self.logit_weight * (logit - self.logit_threshold))

    def compute_required_logit(self, first_stage_score: float, alarm_threshold: float) -> float:
        """Return the mean logit at which `fuse_scores` reaches `alarm_threshold`."""
        fused_score = self.fuse_scores(first_stage_score, self.logit_threshold)
        return self.logit_threshold + math.log(alarm_threshold / fused_score) / self.logit_weight
