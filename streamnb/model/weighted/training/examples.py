"""The sampled events as the linear model and the trees are trained on them."""

from typing import NamedTuple

from streamnb.arrays import Flags, Floats, Keys, Singles, Structs


class Examples(NamedTuple):
    members: Structs  # [event]: the sample's
    targets: Flags  # [event, class]: whether the event is of the class
    has_tags: bool
    weights: Floats
    values: Floats  # [event, field]
    familiarity: Floats
    keys: Keys  # the sample's, which the members point into
    shares: Singles  # beside the keys: what the feature counts for in its view, or zero if it would be unknown
