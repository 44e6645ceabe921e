"""High-frequency energy from a one-level Haar wavelet transform."""

import cv2
import numpy as np

from emberwatch.core.arrays import FloatArray, Image


def compute_detail_bands(image: Image) -> FloatArray:
    """Return the horizontal, vertical and diagonal bands as float32 (3, ⌈height / 2⌉, ⌈width / 2⌉[, channels])."""
    if image.shape[0] % 2 or image.shape[1] % 2:
        image = np.pad(image, [(0, side % 2 if axis < 2 else 0) for axis, side in enumerate(image.shape)], "edge")
    halved = np.multiply(image, 0.5, dtype=np.float32)
    sums, differences = halved[::2] + halved[1::2], halved[::2] - halved[1::2]
    bands = np.empty((3, *sums[:, ::2].shape), np.float32)
    np.add(differences[:, ::2], differences[:, 1::2], out=bands[0])
    np.subtract(sums[:, ::2], sums[:, 1::2], out=bands[1])
    np.subtract(differences[:, ::2], differences[:, 1::2], out=bands[2])
    return bands


def compute_wavelet_energy(plane: Image) -> FloatArray:
    """Return HL² + LH² + HH² for each 2×2 block of `plane` (height, width)."""
    energy: FloatArray = np.square(compute_detail_bands(plane)).sum(axis=0)
    return energy


def compute_band_energies(bgr: Image, window_px: int = 3) -> FloatArray:
    """Return the fraction of the energy in each band and channel, shape (9,); all zero for a uniform image.

    The energy is the squared mean of |detail| over a square window of `window_px`.
    """
    local_means = np.stack([cv2.blur(band, (window_px, window_px)) for band in np.abs(compute_detail_bands(bgr))])
    energies = np.square(local_means).sum(axis=(1, 2)).ravel()
    fractions: FloatArray = energies / max(energies.sum(), 1e-6)
    return fractions
