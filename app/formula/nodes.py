"""The syntax tree of an expression. A leaf has an empty `function` and no `operands`."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar, cast


class _Node:
    """Overload the arithmetic operators to build `Call` nodes."""

    def __add__(self, other: Expression | float) -> Call:
        return build_call("+", cast("Expression", self), other)

    def __sub__(self, other: Expression | float) -> Call:
        return build_call("-", cast("Expression", self), other)

    def __mul__(self, other: Expression | float) -> Call:
        return build_call("*", cast("Expression", self), other)

    def __truediv__(self, other: Expression | float) -> Call:
        return build_call("/", cast("Expression", self), other)


class _Leaf(_Node):
    function: ClassVar[str] = ""
    operands: ClassVar[tuple[Expression, ...]] = ()


@dataclass(frozen=True)
class Variable(_Leaf):
    """A reference to a column."""

    name: str


@dataclass(frozen=True)
class Numeral(_Leaf):
    """A numeric literal."""

    value: float


@dataclass(frozen=True)
class String(_Leaf):
    """A string literal."""

    text: str


@dataclass(frozen=True)
class Constant(_Leaf):
    """A named constant, such as `pi`."""

    name: str


@dataclass(frozen=True)
class Call(_Node):
    """A function call or an operator. Parentheses are a call of the function `(`."""

    function: str
    operands: tuple[Expression, ...]


Expression = Variable | Numeral | String | Constant | Call
_LEAF_TYPES = {"column": Variable, "number": Numeral, "text": String, "constant": Constant}
_LEAF_TAGS = {leaf_type: tag for tag, leaf_type in _LEAF_TYPES.items()}


def build_call(function: str, *operands: Expression | float) -> Call:
    """Build a call of `function`, converting plain numbers to `Numeral` nodes."""
    nodes = (
        operand if isinstance(operand, Expression) else Numeral(float(operand))
        for operand in operands
    )
    return Call(function, tuple(nodes))


def build_sum(summands: Iterable[Expression | float]) -> Call:
    """Build the sum of any number of `summands`."""
    return build_call("sum", *summands)


def build_clip(node: Expression, low: Expression | float, high: Expression | float) -> Call:
    """Build the expression that clips `node` to [low, high]."""
    return build_call("least", build_call("greatest", node, low), high)


def walk_expression(node: Expression) -> list[Expression]:
    """Return `node` and its descendants in pre-order."""
    return [
        node,
        *(descendant for operand in node.operands for descendant in walk_expression(operand)),
    ]


def list_variable_occurrences(node: Expression) -> list[str]:
    """Return the column names in `node` from left to right, including repeats."""
    if isinstance(node, Variable):
        return [node.name]
    return [name for operand in node.operands for name in list_variable_occurrences(operand)]


def list_variables(*nodes: Expression) -> list[str]:
    """Return the distinct column names in `nodes`, in order of first occurrence."""
    occurrences = chain.from_iterable(map(list_variable_occurrences, nodes))
    return list(dict.fromkeys(occurrences))


def unwrap_expression(node: Expression) -> Expression:
    """Strip any enclosing parentheses and calls of `I` from `node`."""
    return unwrap_expression(node.operands[0]) if node.function in ("I", "(") else node


def get_column_name(node: Expression) -> str | None:
    """Return the column's name if `node` is a `Variable`, or else None."""
    return node.name if isinstance(node, Variable) else None


def to_lists(node: Expression) -> list[Any]:
    """Serialize `node` as [leaf_tag, value] or [function, *operands]."""
    if isinstance(node, Call):
        return [node.function, *map(to_lists, node.operands)]
    return [_LEAF_TAGS[type(node)], *vars(node).values()]


def from_lists(stored: list[Any]) -> Expression:
    """Deserialize the output of `to_lists`."""
    tag, *arguments = stored
    if tag in _LEAF_TYPES:
        return cast(Expression, _LEAF_TYPES[tag](*arguments))
    return Call(tag, tuple(map(from_lists, arguments)))
