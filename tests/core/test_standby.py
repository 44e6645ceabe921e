"""Which frames the rate limiter selects in standby."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emberwatch.core.detection import FrameRateLimiter
from emberwatch.core.standby import MAX_KEY_FRAME_WAIT_S, STANDBY_INTERVAL_S

FRAME_RATE = 25


def select_indices(key_indices, frame_count=1500, max_jitter_s=0.0, interval_s=STANDBY_INTERVAL_S):
    """Return the indices of the frames that standby selects from a stream with key frames at `key_indices`."""
    rate_limiter = FrameRateLimiter(SimpleNamespace(interval_s=interval_s))
    jitters_s = np.random.default_rng(0).uniform(0, max_jitter_s, frame_count)
    indices = []
    for index, timestamp_s in enumerate(np.maximum.accumulate(np.arange(frame_count) / FRAME_RATE + jitters_s)):
        if index in key_indices:
            rate_limiter.record_key_frame(timestamp_s)
        if rate_limiter.should_process(timestamp_s):
            indices.append(index)
    return indices


@pytest.mark.parametrize(("key_interval", "expected_step"), [(25, 50), (30, 30), (50, 50), (52, 52)])
@pytest.mark.parametrize("max_jitter_s", [0, 0.1])
def test_only_key_frames_are_selected_if_they_are_frequent_enough(key_interval, expected_step, max_jitter_s):
    indices = select_indices(range(0, 1500, key_interval), max_jitter_s=max_jitter_s)[2:]
    assert {index % key_interval for index in indices} == {0}
    assert set(np.diff(indices)) == {expected_step}


@pytest.mark.parametrize(("key_interval", "expected_offsets"), [(60, {0, 10}), (100, {0, 50}), (125, {0, 50, 75})])
def test_last_two_seconds_before_a_key_frame_are_never_selected(key_interval, expected_offsets):
    assert {index % key_interval for index in select_indices(range(0, 1500, key_interval))[4:]} == expected_offsets


@pytest.mark.parametrize("key_indices", [(), range(1500)])
def test_source_without_inter_frames_is_sampled_at_the_standby_interval(key_indices):
    assert set(np.diff(select_indices(key_indices))) <= {49, 50}


def test_interval_that_merely_equals_the_standby_interval_ignores_key_frames():
    key_indices = range(0, 1500, 30)
    assert select_indices(key_indices, interval_s=2.0) == list(range(0, 1500, 50)) != select_indices(key_indices)


@given(st.sets(st.integers(0, 599), max_size=30))
def test_no_key_frame_pattern_leaves_a_long_gap(key_indices):
    indices = [*select_indices(key_indices, 600), 599]
    max_gap_s = max(later - earlier for earlier, later in pairwise(indices)) / FRAME_RATE
    assert max_gap_s <= STANDBY_INTERVAL_S + MAX_KEY_FRAME_WAIT_S + 1 / FRAME_RATE
