"""The operators, each written once for arrays and symbols. Importing a module registers its own."""

from bindprobe.reference.operators import arithmetic, layers, losses, tensors
from bindprobe.reference.operators.registry import OPERATORS, Array, Operator, Params

__all__ = ["OPERATORS", "Array", "Operator", "Params", "arithmetic", "layers", "losses", "tensors"]
