import pytest
from hypothesis import given
from hypothesis import strategies as st
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from scipy.stats import qmc

from study.planning.distributions import contains, label, points

choices = st.one_of(
    st.lists(st.integers(0, 9), min_size=1, max_size=4, unique=True).map(CategoricalDistribution),
    st.builds(FloatDistribution, st.floats(1e-5, 0.1), st.floats(0.2, 99), log=st.booleans()),
    st.builds(IntDistribution, st.integers(1, 3), st.integers(4, 40), log=st.booleans()),
)


@given(st.dictionaries(st.sampled_from("abc"), choices), st.integers(1, 20))
def test_points_are_distinct_inside_the_space_and_kept_when_more_are_asked_for(space, n):
    few, more = points(space, n), points(space, n + 7)
    assert few == more[:n]
    assert len({label(point) for point in more}) == len(more) > 0
    assert all(contains(space, point) for point in more)


def test_ranges_follow_the_sobol_sequence():
    space = {"a": FloatDistribution(2, 4), "b": FloatDistribution(1e-4, 1, log=True)}
    for point, (a, b) in zip(points(space, 15), qmc.Sobol(2, scramble=False).random(16)[1:], strict=True):
        assert point == pytest.approx({"a": 2 + 2 * a, "b": 10 ** (4 * b - 4)}, rel=1e-5)


def test_a_finite_space_is_used_up_and_an_empty_one_has_one_point():
    assert len(points({"a": IntDistribution(1, 4), "b": CategoricalDistribution([True, False])}, 50)) == 8
    assert points({}, 5) == [{}]


def test_a_list_beside_a_range_has_every_value_tried():
    space = {"a": CategoricalDistribution(range(5)), "b": FloatDistribution(0, 1)}
    assert [point["a"] for point in points(space, 5)] == [0, 1, 2, 3, 4]
