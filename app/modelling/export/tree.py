"""The nodes that an export's tree has beyond a formula's. In it, NaN stands for no value.

`number`, `text`, `seconds` and `zoned` read a cell, and give infinity for one that cannot be read.
`iso_text` is `text`, with a database's own dates in ISO 8601.
`utc_offset` reads the seconds of a text's own offset, and `is_instant` marks a type that has none.
`lookup(key, if_null, otherwise, case(value, *keys), …)` gives the value of the case with that key.
`within(value, most)` gives the value if it is no larger, and `given(value, other)` if the other has
one. `defined` makes NULL of a database's own NaN. `unless` is NULLIF. `sum`, `lower`, `coalesce`
and `isnull` are as in SQL, as are `least` and `greatest`, whose answer for no value is not used.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from app.formula.nodes import Call, Expression, Numeral, String, build_call

NOTHING, UNREADABLE = Numeral(np.nan), Numeral(np.inf)
Operand = Expression | float


def lookup(
    key: Expression,
    cases: Iterable[tuple[Operand, Iterable[Any]]],
    otherwise: Operand = NOTHING,
    if_null: Operand = NOTHING,
) -> Call:
    listed = ((v, [String(k) if isinstance(k, str) else k for k in keys]) for v, keys in cases)
    branches = (build_call("case", value, *keys) for value, keys in listed if keys)
    return build_call("lookup", key, if_null, otherwise, *branches)


def stepped(key: Expression, cuts: Sequence[float], values: Sequence[Expression]) -> Expression:
    """Return a step function, as a binary search. Each cut starts the next value."""
    if not cuts:
        return values[0]
    at = len(cuts) // 2
    below = stepped(key, cuts[:at], values[: at + 1])
    above = stepped(key, cuts[at + 1 :], values[at + 1 :])
    return build_call("ifelse", build_call("<", key, cuts[at]), below, above)


def merged(trees: Mapping[int, Expression], code: Expression) -> Expression:
    """Return one tree that is `trees[code]`. Only what differs between them is looked up."""
    done: dict[Hashable, Expression] = {}

    def merge(codes: tuple[int, ...], nodes: Sequence[Expression]) -> Expression:
        if (key := (codes, *map(id, nodes))) not in done:
            kinds: dict[Hashable, dict[int, Expression]] = {}
            for each, node in zip(codes, nodes, strict=True):
                kinds.setdefault(_shape(node), {})[each] = node
            if len(kinds) > 1:
                cases = [(merge(tuple(k), list(k.values())), list(k)) for k in kinds.values()]
                done[key] = lookup(code, cases)
            elif isinstance(nodes[0], Call):
                sides = zip(*(node.operands for node in nodes), strict=True)
                done[key] = build_call(nodes[0].function, *(merge(codes, side) for side in sides))
            else:
                return nodes[0]
        return done[key]

    return merge(tuple(trees), list(trees.values()))


def _shape(node: Expression) -> Hashable:
    """Nodes of one shape can be merged operand by operand. A lookup's keys must stay constants."""
    if not isinstance(node, Call):
        return repr(node)
    if node.function == "lookup":
        return tuple(case.operands[1:] for case in node.operands[3:])
    return node.function, len(node.operands)
