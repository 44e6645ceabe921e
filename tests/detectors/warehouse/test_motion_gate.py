import cv2
import numpy as np
import pytest

from emberwatch.detectors.warehouse.motion_gate import MotionGate
from emberwatch.detectors.warehouse.parameters import GateParameters

ORANGE, PALE_ORANGE, WHITE, BLUE = (40, 150, 255), (85, 115, 150), (255, 255, 255), (255, 90, 40)
FIRST_CENTRE_XY, SECOND_CENTRE_XY = pytest.approx((202 / 320, 102 / 176)), pytest.approx((42 / 320, 22 / 176))
UNIFORM_LOGITS = np.zeros((11, 20), np.float32)


def create_gate(first_colour, second_colour=110, first_side_px=4):
    """Return a gate that has seen squares of these colours appear in a grey image, at the two centres."""
    gate, bgr = MotionGate((320, 176), GateParameters()), np.full((176, 320, 3), 110, np.uint8)
    for index in range(12):
        if index == 4:
            bgr[100 : 100 + first_side_px, 200 : 200 + first_side_px] = first_colour
            bgr[20:24, 40:44] = second_colour
        gate.update(bgr, cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), 0.25)
    return gate


@pytest.mark.parametrize("colour", [ORANGE, WHITE])
@pytest.mark.parametrize("side_px", [1, 4])
def test_roi_is_proposed_for_new_orange_or_saturated_pixels(colour, side_px):
    assert create_gate(colour, first_side_px=side_px).propose_roi(3, UNIFORM_LOGITS) == (FIRST_CENTRE_XY, 4)


def test_no_roi_is_proposed_for_blue_pixels():
    assert create_gate(BLUE).propose_roi(3, UNIFORM_LOGITS) is None


def test_proposal_has_the_size_of_its_peak():
    assert create_gate(ORANGE, first_side_px=12).propose_roi(3, UNIFORM_LOGITS).side_px == 12


def test_one_orange_pixel_outranks_a_pale_block():
    gate = create_gate(ORANGE, PALE_ORANGE, first_side_px=1)
    assert gate.propose_roi(3, UNIFORM_LOGITS).centre_xy == FIRST_CENTRE_XY


def test_flame_logits_rank_weak_peak_before_stronger_one():
    gate, flame_logits = create_gate(ORANGE, PALE_ORANGE), UNIFORM_LOGITS - 4
    flame_logits[1, 2] = 3
    assert gate.propose_roi(3, flame_logits).centre_xy == SECOND_CENTRE_XY
    assert gate.propose_roi(3, flame_logits).centre_xy == FIRST_CENTRE_XY
    assert gate.propose_roi(3, flame_logits) is None


def test_peak_that_stands_out_is_proposed_again_before_a_weak_one():
    gate = create_gate(ORANGE, PALE_ORANGE)
    centres_xy = [gate.propose_roi(timestamp_s, UNIFORM_LOGITS).centre_xy for timestamp_s in (3, 6, 6.25)]
    assert centres_xy == [FIRST_CENTRE_XY, FIRST_CENTRE_XY, SECOND_CENTRE_XY]
