"""What each node of a problem's computational graph depends on."""

import functools

from .._autodiff.reverse import norms_in
from ._model import Function

STATE, TIME, VARYING_INPUT = 1, 2, 4
# The operations that can have a kink, each with the weight of |g| in its result.
KINKS = {"fabs": 1.0, "maximum": 0.5, "minimum": -0.5, "less": 0.0, "at_most": 0.0}


@functools.lru_cache(maxsize=64)
def dependence(function: Function, slots: tuple[int, ...]) -> list[int]:
    """For each node, a mask of `STATE`, `TIME` and `VARYING_INPUT`: one in `slots`."""
    masks: list[int] = []
    varying = set(slots)
    for operation, *operands in function.graph.nodes:
        mask = 0
        if operation == "argument" and operands[0] == 0:
            mask = TIME if operands[1] == function.size - 1 else STATE
        elif operation == "argument":
            mask = VARYING_INPUT * (operands[1] in varying)
        elif operation != "constant":
            for operand in operands:
                mask |= masks[operand]
        masks.append(mask)
    return masks


@functools.lru_cache(maxsize=64)
def kinks(function: Function, slots: tuple[int, ...]) -> list[int]:
    """The `KINKS`, and the norms, that read the state or an input in `slots`."""
    masks, nodes = dependence(function, slots), function.graph.nodes
    moving = {i for i, mask in enumerate(masks) if mask & (STATE | VARYING_INPUT)}
    norms = {i for i in norms_in(function.graph, moving) if nodes[i][0] == "sqrt"}
    return [i for i in sorted(moving) if nodes[i][0] in KINKS or i in norms]


@functools.lru_cache(maxsize=64)
def has_control_kinks(flow: Function, slots: tuple[int, ...]) -> bool:
    """Whether one of the `KINKS` reads inputs in `slots`, and not the state."""
    masks = dependence(flow, slots)
    return any(not masks[index] & STATE for index in kinks(flow, slots))
