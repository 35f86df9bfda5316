from streamnb.init.columns import columns_of
from streamnb.init.fields import choose_fields


def test_codes_that_look_like_exponents_are_a_category():
    columns = columns_of([{"error": f"E{number % 7 + 1}"} for number in range(50)])
    columns["error"].is_cells = True
    assert [choice.kind for choice in choose_fields(columns.values(), {}, range(50))] == ["category"]
