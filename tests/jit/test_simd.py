import numba
import numpy as np

from streamnb.jit.simd import highest_places, mark


@numba.njit
def ranked(values, count):
    marked, places = np.empty(len(values)), np.empty(count, np.int64)
    for k in range(len(values)):
        marked[k] = mark(values[k], k)
        marked[k] *= marked[k] >= 2.2250738585072014e-308  # as when a library has told the CPU to flush denormals
    highest_places(marked, places)
    return places


def test_classes_are_ranked_by_chance_and_then_in_order_even_with_no_chance_at_all():
    assert ranked(np.array([0.0, 0.25, 0.5, 0.25, 0.0]), 6).tolist() == [2, 1, 3, 0, 4, -1]
