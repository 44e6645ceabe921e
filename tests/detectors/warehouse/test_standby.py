"""When the warehouse pipeline leaves and enters standby."""

import numpy as np
import pytest

from emberwatch.core.detection import Detection
from emberwatch.core.frame import ArrayFrame
from emberwatch.core.options import DetectorOptions
from emberwatch.core.replay import replay_frames
from emberwatch.core.standby import FULL_RATE_INTERVAL_S, STANDBY_INTERVAL_S
from emberwatch.detectors.factory import create_detector
from emberwatch.detectors.warehouse.parameters import StandbyParameters
from emberwatch.detectors.warehouse.standby import ScoreBaseline, StandbyController
from emberwatch.synthetic.fire import FireRenderer
from tests.detectors.warehouse.test_detector import FIRE, SIZE_WH, render_background
from tests.scripted import DETECTION_BOX

PARAMETERS = StandbyParameters()


def list_awake_times_s(get_scores, duration_s, verified_score=0.0):
    """Return the times of the frames after which the full rate applies. `get_scores(time_s)` gives the cell scores."""
    baseline, controller = ScoreBaseline(PARAMETERS), StandbyController(PARAMETERS)
    detections, timestamp_s, awake_times_s = [Detection("flame", DETECTION_BOX, 0.9, verified_score)], 0.0, []
    while timestamp_s < duration_s:
        scores = np.array(get_scores(timestamp_s), np.float32)
        controller.update(timestamp_s, baseline.detect_increase(timestamp_s, scores), scores.max(), detections)
        awake_times_s += [] if controller.is_in_standby else [timestamp_s]
        timestamp_s += STANDBY_INTERVAL_S if controller.is_in_standby else 0.5
    return awake_times_s


def test_rejected_standing_nuisance_wakes_the_detector_once():
    assert 5 < max(list_awake_times_s(lambda time_s: [1.2], 3600, verified_score=0.1)) < 8


def test_candidate_without_cell_scores_wakes_the_detector():
    controller = StandbyController(PARAMETERS)
    for timestamp_s in (0, 1, 3):
        controller.update(timestamp_s, False, 0.0, [])
    assert controller.is_in_standby
    controller.update(5, False, 0.0, [Detection("smoke", DETECTION_BOX, 0.5, 0.3)])
    assert not controller.is_in_standby


def test_weak_flame_whose_score_dips_keeps_the_full_rate():
    awake_times_s = list_awake_times_s(lambda time_s: [0.5 * (time_s > 10 and time_s not in (13, 14, 14.5))], 16)
    first_s, *_ = later_times_s = [time_s for time_s in awake_times_s if time_s > 10]
    assert first_s <= 12.5
    assert later_times_s == list(np.arange(first_s, 16, 0.5))


def test_prealarm_holds_the_full_rate_and_weaker_candidate_does_not():
    assert list_awake_times_s(lambda time_s: [1.2], 60, verified_score=0.5) == list(np.arange(0, 60, 0.5))
    assert max(list_awake_times_s(lambda time_s: [1.2], 60, verified_score=0.3)) < 8


@pytest.mark.parametrize("later_scores", [[0.5, 0.3], [1.0, 0.0]], ids=["beside", "within"])
def test_standing_nuisance_hides_no_fire(later_scores):
    awake_times_s = list_awake_times_s(lambda time_s: later_scores if time_s >= 100 else [0.5, 0.0], 110)
    assert 100 <= next(time_s for time_s in awake_times_s if time_s > 10) <= 102


def test_slowly_growing_score_wakes_the_detector_before_it_doubles():
    awake_times_s = list_awake_times_s(lambda time_s: [0.3 * 1.002**time_s], 700)
    assert 1.002 ** np.diff([*awake_times_s, 700]).max() < 2


def test_brief_score_costs_one_hold_and_is_forgotten():
    awake_times_s = list_awake_times_s(lambda time_s: [1.0 * (time_s == 10) + 0.3 * (time_s > 900)], 903)
    assert [time_s for time_s in awake_times_s if 2 < time_s < 900] == [10, 10.5, 11, 11.5]
    assert awake_times_s[-1] > 900


class RenderedFrame(ArrayFrame):
    """Renders only if the detector selects it."""

    def __init__(self, timestamp_s, size_wh, render):
        super().__init__(timestamp_s, render_background(size_wh))
        self._render, self._is_rendered = render, False

    def _convert_region(self, box, size_wh):
        if not self._is_rendered:
            self._bgr, self._is_rendered = self._render(self._bgr, self.timestamp_s), True
        return super()._convert_region(box, size_wh)


def replay_scene(render, duration_s, size_wh=SIZE_WH):
    """Yield (result, the interval that the bundled detector requests after it)."""
    detector = create_detector(DetectorOptions(verifier=False))
    frames = (RenderedFrame(index / 4, size_wh, render) for index in range(4 * duration_s))
    return ((result, detector.interval_s) for result in replay_frames(detector, frames))


def test_motion_alone_does_not_wake_the_detector():
    def render_walkers(background, timestamp_s):
        bgr = background.copy()
        for speed_px_s in (23, 37, 52):
            left = round(speed_px_s * timestamp_s) % 460
            bgr[150:230, left : left + 18] = (90, 50, 30)
        return bgr

    intervals_s = {
        interval_s for result, interval_s in replay_scene(render_walkers, 40) if result.frame.timestamp_s > 2
    }
    assert intervals_s == {STANDBY_INTERVAL_S}


@pytest.mark.parametrize(
    ("fire", "size_wh", "max_delay_s"), [(FIRE, SIZE_WH, 6), (FireRenderer(0.45, 0.75, 0.009), (1280, 720), 15)]
)
def test_fire_that_starts_in_standby_wakes_the_detector_and_alarms(fire, size_wh, max_delay_s):
    intervals_s = {}
    for result, interval_s in replay_scene(lambda bgr, time_s: fire.render(bgr, time_s - 9), 9 + max_delay_s, size_wh):
        intervals_s[result.frame.timestamp_s] = interval_s
        if result.alarms:
            break
    assert result.alarms[0].box.overlaps(fire.get_box(size_wh))
    assert {interval_s for time_s, interval_s in intervals_s.items() if 2 < time_s < 9} == {STANDBY_INTERVAL_S}
    assert interval_s == FULL_RATE_INTERVAL_S
