"""Probability distributions over binary trees, and the batches of trees that they work with."""

from urnng.crf.binary_trees import BinaryTrees
from urnng.crf.tree_crf import TreeCRF

__all__ = ["BinaryTrees", "TreeCRF"]
