"""Clips decoded into memory at the detector's frame rate."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emberwatch.core.arrays import Image
from emberwatch.detectors.warehouse.frame_buffer import MOTION_LAGS_S
from emberwatch.media.video import read_video
from emberwatch_tools.data.corpus import Clip
from emberwatch_tools.data.random_crop import sample_log_uniform

_FRAME_INTERVAL_S = MOTION_LAGS_S[0]
_MAX_SIDE_PX = 640


@dataclass(frozen=True)
class DecodedClip:
    """A clip and its BGR frames, one per shortest motion lag."""

    clip: Clip
    frames: Sequence[Image]

    @classmethod
    def from_clip(cls, clip: Clip) -> "DecodedClip":
        """Decode `clip`, downscaling frames to at most 640 px on the longer side."""
        frames: list[Image] = []
        for frame in read_video(clip.path):
            if frame.timestamp_s >= len(frames) * _FRAME_INTERVAL_S - 0.01:
                scale = min(_MAX_SIDE_PX / max(frame.size_wh), 1.0)
                frames.append(frame.resize((round(frame.size_wh[0] * scale), round(frame.size_wh[1] * scale))))
        return cls(clip, frames)

    def sample_frame_index(self, rng: np.random.Generator, after_s: float = 0.0) -> int:
        """Return the index of a random frame later than `after_s`, or of the last frame if there is none."""
        first_index = min(round(after_s / _FRAME_INTERVAL_S) + 1, len(self.frames) - 1)
        return int(rng.integers(first_index, len(self.frames)))

    def get_lagged_frames(self, frame_index: int, lags: Sequence[int]) -> list[Image]:
        """Return the frames at `frame_index` - lag for each of `lags`, clamped to the clip."""
        return [self.frames[min(max(frame_index - lag, 0), len(self.frames) - 1)] for lag in lags]

    def is_after_onset(self, frame_index: int, onset_s: float | None) -> bool:
        """Return whether the frame is certainly after `onset_s`, which is labelled only to about a second."""
        return onset_s is not None and frame_index * _FRAME_INTERVAL_S >= onset_s + (1.5 if onset_s else 0)


def sample_motion_lags(rng: np.random.Generator) -> list[int]:
    """Return the lag, in frames, of each image of a motion sample. Lags are sometimes capped, as after a cold start."""
    frames_since_start = round(sample_log_uniform(rng, 1, 32)) if rng.random() < 0.35 else 99
    first_lag = 2 if rng.random() < 0.1 else 1  # a camera with a low frame rate
    longer_lags = (round(lag_s / _FRAME_INTERVAL_S * rng.uniform(0.7, 1.3)) for lag_s in MOTION_LAGS_S[1:])
    return [0, *(min(lag, frames_since_start) for lag in (first_lag, *longer_lags))]
