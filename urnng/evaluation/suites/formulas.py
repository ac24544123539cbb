"""Parses and evaluates the formulas in which SyntaxGym states its predictions.

A formula is only data: it is never run as Python code.
"""

import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

Region = tuple[str, str]  # its number, or * for the whole sentence, and its condition
_TOKEN = re.compile(r"\(\s*(\d+|\*)\s*;\s*%([^%]+)%\s*\)|\d+(?:\.\d*)?|\S")
_OPERATORS: dict[str, tuple[int, Callable[[Any, Any], Any]]] = {
    "|": (1, lambda a, b: bool(a or b)),
    "&": (2, lambda a, b: bool(a and b)),
    "<": (3, operator.lt),
    ">": (3, operator.gt),
    "=": (3, lambda a, b: math.fabs(a - b) <= 1e-3 + 1e-5 * math.fabs(b)),  # SyntaxGym's tolerance
    "+": (4, operator.add),
    "-": (4, operator.sub),
}


class Formula:
    """A comparison of regions' surprisals, such as `(2;%bad%) > (2;%good%)`."""

    def __init__(self, text: str) -> None:
        """Parse `text` into postfix order by the shunting-yard method, or raise ValueError."""
        self.steps: list[Region | float | str] = []
        waiting: list[str] = []
        wants_value = True
        for match in _TOKEN.finditer(text):
            token = match[0]
            if wants_value and (match[1] or token[0].isdigit()):
                self.steps.append((match[1], match[2]) if match[1] else float(token))
                wants_value = False
            elif wants_value and token in "[(":
                waiting.append("[")
            elif not wants_value and (token in _OPERATORS or (token in "])" and "[" in waiting)):
                rank = _OPERATORS[token][0] if token in _OPERATORS else 0
                while waiting and waiting[-1] != "[" and _OPERATORS[waiting[-1]][0] >= rank:
                    self.steps.append(waiting.pop())
                if wants_value := token in _OPERATORS:
                    waiting.append(token)
                else:
                    waiting.pop()
            else:
                raise ValueError(f"{token!r} is out of place in the formula {text!r}")
        self.steps += reversed(waiting)
        if wants_value or "[" in waiting or self.steps[-1] not in [*"|&<>="]:
            raise ValueError(f"the formula {text!r} is not a whole comparison")

    @property
    def regions(self) -> set[Region]:
        """The regions that the formula mentions."""
        return {step for step in self.steps if isinstance(step, tuple)}

    def holds(self, surprisals: Mapping[Region, float]) -> bool:
        """Return whether the formula is true, given each region's surprisal."""
        stack: list[Any] = []
        for step in self.steps:
            if isinstance(step, str):
                right = stack.pop()
                stack.append(_OPERATORS[step][1](stack.pop(), right))
            else:
                stack.append(surprisals[step] if isinstance(step, tuple) else step)
        return stack[0]
