import numpy as np
import pytest

from l2d2c_sim.studies.statistics import (
    Curve,
    interval,
    paired_difference,
    performance_advantage,
    time_advantage,
)

ALONE = Curve(np.array([0.0, 10, 20, 30]), np.array([0.0, 1, 0.5, 3]))
TOGETHER = Curve(np.array([0.0, 10]), np.array([0.0, 4]))


def test_the_interval_is_students():
    half = 2.776445 * np.sqrt(2.5 / 5)  # t for four degrees of freedom
    assert interval([1, 2, 3, 4, 5]) == pytest.approx((3, 3 - half, 3 + half))


def test_one_seed_gives_no_interval_and_a_level_that_one_seed_missed_no_mean():
    np.testing.assert_equal(tuple(interval([2.0])), (2, np.nan, np.nan))
    assert np.isnan(interval([2.0, np.nan, 3.0])).all()


def test_a_paired_difference_leaves_out_what_the_seeds_share():
    half = 4.302653 / np.sqrt(3)
    assert paired_difference([101, 202, 303], [100, 200, 300]) == pytest.approx((2, 2 - half, 2 + half))


def test_performance_advantage():
    assert performance_advantage(TOGETHER, ALONE, [0, 15, 30]) == pytest.approx([1, 129 / 33, 129 / 97])


def test_there_is_no_advantage_over_negative_returns():
    better, worse = (Curve(np.array([0.0]), np.array([value])) for value in (-100.0, -500.0))
    assert np.isnan(performance_advantage(better, worse, [0])).all()


def test_time_advantage():
    levels = [1, 2, 3.5]
    np.testing.assert_equal(time_advantage(ALONE.time_to(levels), TOGETHER.time_to(levels)), [1, 3, np.nan])


def test_a_curves_mean_over_a_window():
    assert ALONE.mean(5, 25) == (0 * 5 + 1 * 10 + 0.5 * 5) / 20
