import pytest

from seqdraw.report.statistics import deepest_dip, early_dip, peak_epoch


@pytest.mark.parametrize(
    ("values", "dip"),
    [([1, 2, 3], (0, None)), ([5, 9, 4, 1], (0, None)), ([5, 9, 2, 7, 6, 8], (6, 2)), ([5, 3, 9, 8, 9], (2, 1))],
)
def test_a_dip_is_a_fall_that_recovers(values, dip):
    assert deepest_dip(dict(enumerate(values))) == dip


def test_a_window_limits_the_dip_and_the_first_peak_counts():
    assert deepest_dip(dict(enumerate([5, 9, 2, 7, 6, 8])), 3, 5) == (2, 4)
    assert peak_epoch({30: 9, 0: 1, 10: 9, 20: 3}) == 10


def test_a_curve_that_was_not_read_in_the_second_quarter_has_no_early_dip():
    assert early_dip({0: 9, 5: 1, 30: 1, 40: 9}) is None and early_dip({0: 9, 15: 6, 30: 1, 40: 9}) == 3
