from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from corpusscore.align.stretches import Stretch, in_order, settle


def firm(start, stop, offset):
    return Stretch(start, offset, stop - start, stop - start)


def course(stretches):
    return [(stretch.start, stretch.stop, stretch.offset) for stretch in stretches]


def test_a_brief_departure_that_returns_is_dropped():
    assert course(settle([firm(0, 50, 0), firm(50, 52, 1), firm(53, 100, 0)], 100, 100)) == [(0, 100, 0)]


def test_a_brief_step_between_two_offsets_stays():
    found = [firm(0, 50, 0), firm(50, 52, 1), firm(52, 100, 2)]
    assert course(settle(found, 100, 102)) == course(found)


def test_a_long_gap_is_not_bridged():
    found = [firm(0, 30, 0), firm(70, 100, 0)]
    assert course(settle(found, 100, 100)) == course(found)


def test_the_shorter_of_two_rivals_gives_way():
    assert course(in_order([firm(0, 20, 50), firm(20, 70, -20)])) == [(20, 70, -20)]
    assert course(in_order([firm(0, 50, 0), firm(50, 60, -3)])) == [(0, 50, 0), (53, 60, -3)]


def test_a_stretch_gives_way_to_several_shorter_ones_that_together_have_more_support():
    crossed = [firm(8, 12, 1), firm(12, 16, 2), firm(16, 20, 3)]
    assert course(in_order([firm(0, 6, 30), *crossed])) == course(crossed)


def test_pairs_as_they_stand_are_not_parted_for_a_few_more_new_ones():
    assert course(in_order([firm(0, 6, 15), firm(6, 11, 0)])) == [(6, 11, 0)]


def test_links_that_two_windows_found_count_once():
    twice = [firm(50, 52, 1), firm(50, 52, 1)]
    assert course(settle([firm(0, 50, 0), *twice, firm(53, 100, 0)], 100, 100)) == [(0, 100, 0)]


@given(
    st.lists(
        st.builds(firm, st.integers(20, 59), st.integers(60, 70), st.integers(-20, 20))
        | st.builds(
            Stretch,
            st.integers(20, 70),
            st.integers(-20, 20),
            st.just(1),
            st.just(1),
            st.sampled_from([(1, 2), (2, 1)]),
        )
    )
)
def test_no_line_is_used_twice(found):
    for before, after in pairwise(in_order(sorted(found, key=lambda stretch: stretch.start))):
        assert before.stop <= after.start
        assert before.target_stop <= after.target_start
