"""The evidence of boosted trees, for what the other kinds cannot see: fields that matter only in combination.

Trees read a field by its bin. A number's bins are cut at the sample's quantiles, so they are blind to scale, origin and
outliers. A category's commonest values have a bin each.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamnb.arrays import Arrays, Bytes, Floats, Ints, Singles, Structs
from streamnb.features.layout import EXTRACTED, VALUES, Layout
from streamnb.jit.decorators import formula, step, tight_step
from streamnb.jit.simd import rank
from streamnb.limits import MAX_TREES
from streamnb.model.array_checks import require, typed
from streamnb.model.scratch import ScoringScratch
from streamnb.model.trace import Trace, credit, is_tracing
from streamnb.model.weighted.evidence import add_scaled

BINS = 64  # one for each bit of a node's mask
MISSING, OTHER_VALUE = 0, BINS - 1
DEPTH = 8

# A node sends the bins in its mask to its child, and the others to the node after that. A leaf sends all to itself.
NODE = np.dtype([("mask", np.uint64), ("field", np.uint32), ("child", np.uint32)])
ALL_BINS = np.uint64(2**BINS - 1)


class Forest(NamedTuple):
    edges: Floats  # [field, BINS - 1]: between a number's bins, or a category's values. In order, and ending in inf
    roots: Ints  # [tree]
    nodes: Structs
    scores: Singles  # [node, class]. Only explanations read those of the nodes that are not leaves

    def reset_class(self, number: int) -> None:
        self.scores[:, number : number + 1] = 0

    def save(self) -> Arrays:
        nodes = {f"forest.{name}": self.nodes[name] for name in ("mask", "field", "child")}
        return {"forest.edges": self.edges, "forest.roots": self.roots, "forest.scores": self.scores, **nodes}

    @classmethod
    def load(cls, arrays: Mapping[str, NDArray[Any]], layout: Layout, classes: int) -> Self:
        edges, roots = typed(arrays["forest.edges"], np.float64, 2), typed(arrays["forest.roots"], np.int64, 1)
        scores = typed(arrays["forest.scores"], np.float32, 2)
        nodes = np.empty(len(scores), NODE)
        for name in ("mask", "field", "child"):
            nodes[name] = arrays[f"forest.{name}"]
        require(
            edges.shape == (len(layout.fields) if len(roots) else 0, BINS - 1)
            and (edges[:, -1] == math.inf).all()
            and (edges[:, 1:] >= edges[:, :-1]).all()
            and len(roots) <= MAX_TREES
            and scores.shape[1] <= classes
            and ((roots >= 0) & (roots < len(nodes))).all()
            and (nodes["field"] < len(layout.fields)).all()
            and (nodes["child"].astype(np.int64) + (nodes["mask"] != ALL_BINS) < len(nodes)).all(),
            "trees",
        )
        return cls(edges, roots, nodes, scores)


NO_FOREST = Forest(np.empty((0, BINS - 1)), np.empty(0, np.int64), np.empty(0, NODE), np.empty((0, 0), np.float32))


@step
def score(forest: Forest, fields: Structs, values: Floats, scratch: ScoringScratch, sums: Singles) -> None:
    if not len(forest.roots):
        return
    for field in range(len(values)):
        scratch.bins[field] = bin_of(forest.edges[field], values[field], is_unordered(fields[field].kind))
    if is_tracing(scratch.trace):
        _trace(forest, scratch.bins, scratch.trace, sums)
        return
    leaves = scratch.leaves[: len(forest.roots)]
    _find_leaves(forest.nodes, forest.roots, scratch.bins, leaves)
    for tree in range(len(leaves)):
        add_scaled(sums, forest.scores[leaves[tree]], 1.0)


@formula
def is_unordered(kind: Any) -> Any:
    return (kind == VALUES) | (kind == EXTRACTED)


@step
def bin_of(edges: Floats, value: float, is_category: bool) -> int:
    if math.isnan(value):
        return MISSING
    below = rank(edges, value)
    return OTHER_VALUE if is_category and edges[below] != value else below + 1


@step
def next_node(node: Any, bins: Bytes) -> np.uint32:
    return np.uint32(node.child + (~node.mask >> np.uint64(bins[node.field]) & np.uint64(1)))


@tight_step
def _find_leaves(nodes: Structs, roots: Ints, bins: Bytes, leaves: NDArray[np.uint32]) -> None:
    """All trees go down one level at a time, so that the CPU can wait for many nodes at once and never branches."""
    for tree in range(len(roots)):
        leaves[tree] = roots[tree]
    for _ in range(DEPTH):
        for tree in range(len(roots)):
            leaves[tree] = next_node(nodes[leaves[tree]], bins)


@step
def _trace(forest: Forest, bins: Bytes, trace: Trace, sums: Singles) -> None:
    """Credit each split's field with the change in score from the node to its child (Saabas's method)."""
    for root in forest.roots:
        at = np.uint32(root)
        add_scaled(sums, forest.scores[at], 1.0)
        credit(trace, sums, trace.prior, 0)
        for _ in range(DEPTH):
            child = next_node(forest.nodes[at], bins)
            if child != at:
                add_scaled(sums, forest.scores[at], -1.0)
                add_scaled(sums, forest.scores[child], 1.0)
                credit(trace, sums, trace.by_field, forest.nodes[at].field)
            at = child
