"""The sampled events as the linear model and the trees are trained on them."""

from typing import NamedTuple

from streamnb.arrays import Floats, Ints, Keys, Singles, Structs


class Examples(NamedTuple):
    members: Structs  # [event]: the sample's
    labels: Ints
    weights: Floats
    values: Floats  # [event, field]
    familiarity: Floats
    keys: Keys  # the sample's, which the members point into
    shares: Singles  # beside the keys: what the feature counts for in its view, or zero if it would be unknown
