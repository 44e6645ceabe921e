"""Classical temporal features: the strobe rejection weight, and the optional features of a candidate region."""

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from emberwatch.core.arrays import FloatArray, Image, Mask
from emberwatch.detectors.warehouse.frame_buffer import MOTION_LAGS_S, FrameBuffer
from emberwatch.detectors.warehouse.parameters import StrobeParameters
from emberwatch.vision.motion import compute_centroid_shift, compute_flicker_amplitude
from emberwatch.vision.wavelet import compute_wavelet_energy

Slices = tuple[slice, slice]  # rows and columns

_CHANGE_THRESHOLD = 10  # grey levels


def compute_flicker_incoherence(grey_frames: Sequence[Image], cell_px: int, parameters: StrobeParameters) -> FloatArray:
    """Return a weight from 0 (lamp) to 1 (flame) for each cell of `cell_px` pixels, shape (rows, columns).

    A flame brightens some pixels while it darkens others, whereas a beacon changes all of them in one direction. The
    weight follows the fraction of the change between consecutive `grey_frames` that goes in both directions at once.
    """
    frames = np.stack(grey_frames)
    earlier, later = frames[:-1], frames[1:]
    increase = _compute_increase(earlier, later, cell_px, parameters.noise_floor)
    decrease = _compute_increase(later, earlier, cell_px, parameters.noise_floor)
    dominant_change = (
        np.maximum(increase, decrease).mean(2).clip(parameters.min_mean_change, parameters.max_mean_change)
    )
    ratio = np.minimum(increase, decrease).mean(2) / dominant_change
    incoherence: FloatArray = ((ratio - parameters.lamp_ratio) / (parameters.flame_ratio - parameters.lamp_ratio)).clip(
        0, 1
    )
    return incoherence


def _compute_increase(earlier: Image, later: Image, cell_px: int, noise_floor: float) -> FloatArray:
    """Return the mean intensity increase over each cell and a margin of half a cell, shape (rows, columns, pairs)."""
    pair_count, _, width = earlier.shape
    # All pairs are concatenated vertically, so that each OpenCV function is called once.
    difference = cv2.subtract(later.reshape(-1, width), earlier.reshape(-1, width))
    increase = cv2.subtract(difference, np.array([float(noise_floor)]))
    step_px = cell_px // 2
    sums = np.diff(np.diff(cv2.integral(increase)[::step_px, ::step_px], axis=0), axis=1)
    means = sums.reshape(pair_count, -1, width // step_px).transpose(1, 2, 0).astype(np.float32) / step_px**2
    return np.atleast_3d(cv2.blur(means, (4, 4)))[1::2, 1::2]


def _compute_change_mask(frame_buffer: FrameBuffer, slices: Slices, lag_s: float, reference_lag_s: float) -> Mask:
    frame, reference = frame_buffer.get_frame_at_lag(lag_s), frame_buffer.get_frame_at_lag(reference_lag_s)
    return cv2.absdiff(frame[slices], reference[slices]) > _CHANGE_THRESHOLD


def compute_flicker(frame_buffer: FrameBuffer, slices: Slices) -> float:
    """Return the square root of the fraction of the region that changed and reverted in the last three frames."""
    crops = [grey[slices] for grey in frame_buffer.get_latest_frames(3)]
    return math.sqrt(np.mean(compute_flicker_amplitude(*crops) > _CHANGE_THRESHOLD)) if len(crops) == 3 else 0.0


def compute_wavelet_change(frame_buffer: FrameBuffer, slices: Slices) -> float:
    """Return the change in high-frequency energy over the longest lag, from −1 to 1. Smoke lowers it; flame adds."""
    current, earlier = (
        compute_wavelet_energy(frame_buffer.get_frame_at_lag(lag_s)[slices]).mean() + 4
        for lag_s in (0, MOTION_LAGS_S[-1])
    )
    return math.tanh(math.log(current / earlier))


def compute_growth(frame_buffer: FrameBuffer, slices: Slices) -> float:
    """Return the increase, over the middle lag, in the fraction of the region that differs from the oldest frame."""
    _, middle_lag_s, long_lag_s = MOTION_LAGS_S
    current, earlier = (_compute_change_mask(frame_buffer, slices, lag_s, long_lag_s) for lag_s in (0, middle_lag_s))
    return float(current.mean() - earlier.mean())


def compute_centroid_movement(frame_buffer: FrameBuffer, slices: Slices) -> float:
    """Return the displacement of changing pixels over the middle lag, relative to region size. It is low for fire."""
    short_lag_s, middle_lag_s, _ = MOTION_LAGS_S
    current = _compute_change_mask(frame_buffer, slices, 0, short_lag_s)
    earlier = _compute_change_mask(frame_buffer, slices, middle_lag_s, middle_lag_s + short_lag_s)
    return compute_centroid_shift(earlier, current) / math.sqrt(current.size)


# The keys are stored in manifests. Each value is of the order of 1.
FEATURE_EXTRACTORS: dict[str, Callable[[FrameBuffer, Slices], float]] = {
    "flicker": compute_flicker,
    "wavelet_energy": compute_wavelet_change,
    "growth": compute_growth,
    "centroid_movement": compute_centroid_movement,
}
