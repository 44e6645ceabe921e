"""Sets the inference interval from cheap motion and colour cues, and proposes regions of interest (ROIs).

The gate only saves computation. It never stops inference: a static scene is still processed at the idle interval.
"""

import math
from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

from emberwatch.core.arrays import FloatArray, Image
from emberwatch.core.geometry import SizeWH
from emberwatch.core.resize import get_size_wh, resize_image
from emberwatch.detectors.warehouse.parameters import GateParameters
from emberwatch.vision.motion import compute_flicker_amplitude

_BLOCK_PX = 4
# Indexed by red − blue / 2. Orange has the highest weight, but white (128) also counts, as flames saturate cameras.
_FIRE_COLOUR_WEIGHTS = np.interp(np.arange(256), (40, 128, 170), (0, 100, 255)).astype(np.uint8)
# Indexed by red: the amount that a saturated pixel adds to the red-blue difference.
_SATURATION_BONUS = np.interp(np.arange(256), (190, 255), (0, 43)).astype(np.uint8)
_BLOCK_KERNEL = np.ones((_BLOCK_PX, _BLOCK_PX), np.uint8)


class RoiProposal(NamedTuple):
    """A peak of the cues at the normalised `centre_xy`. `side_px` is that of a square of its area, in input pixels."""

    centre_xy: tuple[float, float]
    side_px: float


def _update_ema_in_place(average: FloatArray, sample: Image, elapsed_s: float, time_constant_s: float) -> None:
    cv2.accumulateWeighted(sample, average, 1 - math.exp(-elapsed_s / time_constant_s))


class MotionGate:
    """Keeps cue maps with one value per 4×4 block, for images of size `size_wh`."""

    def __init__(self, size_wh: SizeWH, parameters: GateParameters) -> None:
        self._parameters = parameters
        self._grid_wh = size_wh[0] // _BLOCK_PX, size_wh[1] // _BLOCK_PX
        self._grey = np.zeros(self._grid_wh[::-1], np.uint8)
        self._grey_at_last_inference: Image | None = None
        self._fire_colour_channels: deque[Image] = deque(maxlen=3)
        self._flicker_energy = np.zeros(self._grey.shape, np.float32)  # of fire-coloured pixels
        self._background_chroma: FloatArray | None = None
        self._chroma_increase = np.zeros_like(self._flicker_energy)  # finds a flame too small to flicker
        self._proposed_s = np.full(self._grey.shape, -np.inf)

    def update(self, bgr: Image, grey: Image, elapsed_s: float) -> None:
        """Update the cues with one frame, given as both `bgr` and `grey`, `elapsed_s` after the previous frame."""
        self._grey = resize_image(grey, self._grid_wh)
        blue, _, red = cv2.split(bgr)
        self._update_flicker_energy(blue, red, elapsed_s)
        self._update_chroma_increase(blue, red, elapsed_s)

    def compute_inference_interval_s(self) -> float:
        """Return the time that should separate the last inference pass from the next."""
        if self._grey_at_last_inference is None:
            return 0.0
        if self._flicker_energy.max() > self._parameters.flicker_energy_threshold:
            return self._parameters.flicker_interval_s
        change = cv2.absdiff(self._grey, self._grey_at_last_inference)
        samples = change[::3, ::3]
        median_change = int(np.partition(samples, samples.size // 2, None)[samples.size // 2])
        has_motion = change.max() > max(
            self._parameters.min_block_change, self._parameters.noise_factor * median_change
        )
        return self._parameters.motion_interval_s if has_motion else self._parameters.idle_interval_s

    def record_inference(self) -> None:
        """Make the latest frame the reference against which motion is measured."""
        self._grey_at_last_inference = self._grey

    def propose_roi(self, timestamp_s: float, flame_logits: FloatArray) -> RoiProposal | None:
        """Return the strongest flame candidate, or None if no peak reaches `min_roi_score`.

        `flame_logits`, (rows, columns), are the appearance network's for the whole image. They rank the peaks, because
        in a busy scene many things flicker as much as a small flame. The 5×5 blocks around the peak regain their
        weight over `roi_suppression_s`, so a peak that stands out is proposed again sooner than one of many.
        """
        parameters, scores = self._parameters, self._flicker_energy + self._chroma_increase
        if scores.max() < parameters.min_roi_score:
            return None
        contrast = scores - cv2.blur(scores, (7, 7))
        contrast *= np.minimum((timestamp_s - self._proposed_s) / parameters.roi_suppression_s, 1)
        contrast *= contrast >= parameters.min_roi_score
        weights = cv2.resize(np.exp(parameters.roi_logit_weight * flame_logits), self._grid_wh)
        clutter = parameters.roi_clutter_floor + cv2.blur(scores, (11, 11))
        _, peak, _, (x, y) = cv2.minMaxLoc(contrast * weights / clutter)
        if peak <= 0:
            return None
        blocks = np.s_[max(y - 2, 0) : y + 3, max(x - 2, 0) : x + 3]
        self._proposed_s[blocks] = timestamp_s
        width, height = get_size_wh(scores)
        block_count = int((scores[blocks] > scores[y, x] / 2).sum())
        return RoiProposal(((x + 0.5) / width, (y + 0.5) / height), _BLOCK_PX * math.sqrt(block_count))

    def _update_flicker_energy(self, blue: Image, red: Image, elapsed_s: float) -> None:
        # Not greyscale, in which an orange flame has little contrast against concrete.
        self._fire_colour_channels.append(cv2.addWeighted(red, 1, blue, -0.5, 0))
        if len(self._fire_colour_channels) < 3:
            return
        first, second, third = self._fire_colour_channels
        weights = cv2.LUT(cv2.max(second, third), _FIRE_COLOUR_WEIGHTS)
        flicker = cv2.multiply(
            compute_flicker_amplitude(first, second, third), weights, scale=self._parameters.flicker_gain / 255
        )
        block_flicker = np.minimum(resize_image(flicker, self._grid_wh), self._parameters.max_flicker)
        _update_ema_in_place(self._flicker_energy, block_flicker, elapsed_s, self._parameters.cue_time_constant_s)

    def _update_chroma_increase(self, blue: Image, red: Image, elapsed_s: float) -> None:
        red_blue_difference = cv2.add(cv2.LUT(red, _SATURATION_BONUS), cv2.addWeighted(red, 1, blue, -1, 64))
        # Each block's maximum, as its mean would dilute a flame of one or two pixels.
        maxima = cv2.dilate(red_blue_difference, _BLOCK_KERNEL, anchor=(0, 0))
        chroma = maxima[::_BLOCK_PX, ::_BLOCK_PX].astype(np.float32)
        if self._background_chroma is None:
            self._background_chroma = chroma
        increase = np.maximum(chroma - self._background_chroma - self._parameters.chroma_noise_floor, 0)
        _update_ema_in_place(self._chroma_increase, increase, elapsed_s, self._parameters.cue_time_constant_s)
        _update_ema_in_place(self._background_chroma, chroma, elapsed_s, self._parameters.background_time_constant_s)
