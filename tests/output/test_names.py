from hypothesis import given
from hypothesis import strategies as st

from fitline.output.names import distinct, elided

OFFICES = [
    f"office[T.Regional office of the service in {place} (annual returns)]"
    for place in ("Angola", "Algeria", "Burkina Faso")
]


def test_long_levels_keep_the_part_that_differs():
    expected = ["x", "office[…Angola…]", "office[…Algeria…]", "office[…Burkina Faso…]"]
    assert elided(["x", *OFFICES], 30) == distinct(["x", *OFFICES], 26) == expected


def test_long_columns_keep_the_part_that_differs():
    names = [f"share_of_households_with_{n}_children_in_the_county" for n in ("two", "three")]
    assert distinct(names, 26) == ["…two…", "…three…"]


def test_short_names_are_left_alone():
    names = ["region[T.north east]", "region[T.north west]"]
    assert elided(names, 30) == distinct(names, 26) == names


PARTS = st.sampled_from(["the same long wording ", "a", "b", "[T.", "]", "x" * 20, ":", "1"])


@given(st.lists(st.lists(PARTS, min_size=1, max_size=7).map("".join), unique=True, max_size=12))
def test_different_names_get_different_labels_that_fit(names):
    labels = distinct(names, 24)
    assert len(set(labels)) == len(names)
    assert all(len(label) <= 24 for label in labels)
