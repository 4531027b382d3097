"""The search index: flat read-only arrays, which threads share and files can back."""

from typing import NamedTuple

import numpy as np

from ifscale.runtime.arrays import Array, Bytes, Doubles, Floats, Ints, Longs, Words
from ifscale.runtime.compilers import bundle
from ifscale.runtime.jit import inlined

# Columns of `Tree.nodes`. Nodes are in preorder, so a node's left child is the next node.
# All that a walk needs of a node stands in its row, since the walk waits mostly for memory.
CUT = 0  # a float64 over two columns: values of the SPLIT field up to it go left
START = 2  # the node holds the points START to STOP - 1
STOP = 3
RIGHT = 4  # the right child; at a leaf, ~(its number among the leaves)
SPLIT = 5
# Bit 0 is set if the node's points agree exactly in every number that has a weight. The next bits
# say the same of each limit.
LEVEL = 6
# From here on: a float32 low and high for each field that is not a narrow category, and then
# the *absent* sets, which have a bit for each narrow code that none of the points matches.
BOX = 7


@bundle
class Tree(NamedTuple):
    layout: Array  # a `records.FIELD` for each feature
    records: Words  # [point, word]
    nodes: Ints
    leaf_codes: Bytes  # [leaf, quad of narrow categories, lane, byte]
    leaf_reals: Floats  # [leaf, other field, lane], in units of distance
    code_boxes: Bytes  # [node, quad, low or high, byte]
    run_stops: Ints  # [run of equal weight, in a leaf or in the sets]: the quad after its last
    run_weights: Floats  # squared in a Euclidean layout
    caps: Floats  # the weights of the other fields
    tested_caps: Floats  # of the first of them, as far as their boxes are worth testing
    limits: Ints  # the places of the limits in the layout; a person's is the first
    people: Longs  # with a person: each point's code times 2^32 plus its number, ascending


@bundle
class Sieve(NamedTuple):
    """For tables whose boxes prune little: quicker ways to the few leaves worth scanning."""

    # A point's *sketch* has a byte a field, from which a lower bound on a distance follows.
    sketches: Bytes  # [point, field]
    terms: Bytes  # [255 for a number, or a category's weight in steps; field]
    lows: Doubles  # [field]: the coarse value of a number's first step
    steps: float  # in a distance of 1
    # Bitmaps show which points have a code, and are added up to count each point's matches.
    bitmaps: Words  # [chunk of points, bitmap, word]
    counted: Ints  # [place in the layout or its first bitmap or the next field's, field]
    least_weight: float  # of those fields
    block_points: int  # a node no larger is sifted, and not walked; 0 for none
    # Postings list the points that have a rare code.
    posted: Ints  # [field, place in the layout or its first entry in `starts` or its codes]
    starts: Ints  # by code: where its points start in `postings`; -1 - that if it is not rare
    postings: Ints


class Index(NamedTuple):
    tree: Tree
    point_of_row: Ints
    depth: int
    sieve: Sieve | None = None

    @property
    def points(self) -> int:
        return len(self.tree.records)


def cuts_of(nodes: Ints) -> Doubles:
    return nodes.view(np.float64)[:, CUT]


@inlined
def first_at_least(ascending: Longs, value: int) -> int:
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ascending[np.uint64(middle)] < value else (low, middle)
    return low


@inlined
def box_at(tree: Tree, node: int) -> int:
    """Where a node's lows and highs start, counted in columns from the start of `nodes`."""
    return int(node * tree.nodes.shape[1] + BOX)


@inlined
def absent_at(tree: Tree, node: int) -> int:
    return box_at(tree, node) + 2 * len(tree.caps)
