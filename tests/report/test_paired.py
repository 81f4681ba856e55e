import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import ttest_rel

from seqdraw.report.paired import paired_difference

SCORE = st.integers(0, 10_000).map(lambda hundredths: hundredths / 100)


def test_a_worked_interval():
    # Differences 1, 2, 3: mean 2, deviation 1, and t = 4.3027 at two degrees of freedom.
    difference = paired_difference({0: 11, 1: 52, 2: 93, 7: 0}, {2: 90, 1: 50, 0: 10, 8: 0})
    assert difference == pytest.approx((3, 2, 2 - 4.3027 / 3**0.5, 2 + 4.3027 / 3**0.5), abs=1e-4)


@given(st.lists(st.tuples(SCORE, SCORE), min_size=2, max_size=8))
def test_the_interval_is_scipys(pairs):
    assume(len({round(first - second, 6) for first, second in pairs}) > 1)
    first, second = zip(*pairs, strict=True)
    ours = paired_difference(dict(enumerate(first)), dict(enumerate(second)))
    assert ours[2:] == pytest.approx(ttest_rel(first, second).confidence_interval(0.95), abs=1e-8)


def test_one_shared_seed_has_no_interval():
    assert paired_difference({0: 5, 1: 9}, {0: 2}) == (1, 3, None, None)
    assert paired_difference({0: 5}, {1: 2}) == (0, None, None, None)
