import numpy as np
import pytest
from hypothesis import given

from emberwatch.vision.wavelet import compute_band_energies, compute_detail_bands, compute_wavelet_energy
from tests.vision.strategies import bgr_images, grey_images


@given(grey_images)
def test_haar_energy_is_four_times_block_variance(grey):
    row_count, column_count = grey.shape[0] // 2, grey.shape[1] // 2
    cropped = grey[: 2 * row_count, : 2 * column_count]
    assert np.allclose(
        compute_wavelet_energy(cropped), 4 * cropped.reshape(row_count, 2, column_count, 2).var(axis=(1, 3)), 1e-4, 1e-2
    )


def test_bands_are_ordered_and_an_odd_edge_is_replicated():
    bands = compute_detail_bands(np.array([[1, 2, 7], [4, 9, 3]], np.uint8))
    assert bands.tolist() == [[[-5, 4]], [[-3, 0]], [[2, 0]]]


@given(bgr_images)
def test_band_energies_sum_to_one(bgr):
    assert compute_band_energies(bgr).sum() == pytest.approx(1)


def test_red_stripes_fill_one_band_of_one_channel():
    bgr = np.zeros((16, 16, 3), np.uint8)
    assert not compute_band_energies(bgr).any()
    bgr[::2, :, 2] = 200
    assert compute_band_energies(bgr) == pytest.approx([0, 0, 1, 0, 0, 0, 0, 0, 0], abs=1e-6)
