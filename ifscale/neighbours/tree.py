"""The search index: flat read-only arrays, which threads share and files can back."""

from typing import NamedTuple

from ifscale.runtime.arrays import Array, Codes, Doubles, Floats, Ints, Words

# Columns of `Tree.nodes`. Nodes are in preorder, so a node's left child is the next node.
START = 0  # the node holds the points START to STOP - 1
STOP = 1
RIGHT = 2  # the right child; at a leaf, ~(its number among the leaves)
SPLIT = 3  # the field that is cut: values up to `Tree.cuts[node]` go left
LEVEL = 4  # 1 if all of the node's points agree exactly in every numeric field
NODE_COLUMNS = 5


class Tree(NamedTuple):
    layout: Array  # a `records.FIELD` for each feature
    records: Words  # [point, word]
    nodes: Ints
    cuts: Doubles
    code_tiles: Codes  # [leaf, narrow category, lane]
    real_tiles: Floats  # [leaf, other field, lane], in units of distance
    code_boxes: Codes  # [node, narrow category, low or high]
    real_boxes: Floats  # [node, other field, low or high]
    run_stops: Ints  # narrow categories stand in runs of equal weight
    run_weights: Floats
    caps: Floats  # the weights of the other fields


class Index(NamedTuple):
    tree: Tree
    point_of_row: Ints
    depth: int

    @property
    def points(self) -> int:
        return len(self.tree.records)
