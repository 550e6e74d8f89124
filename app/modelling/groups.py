"""What a model keeps of its groups."""

from dataclasses import dataclass

from app.arrays import Floats, Ints
from app.diagnostics.verdict import Verdict
from app.formula.group_index import GroupIndex


@dataclass(frozen=True)
class Groups:
    """A group has its own `artifact`, or a `summary` to solve, or else a reason to be `pooled`.

    Row g of `summaries` is its triangular factor, above its shift, lows, highs and two sums of
    weights. `verdicts` are those of the groups that were checked as they were fitted.
    """

    keys: GroupIndex
    sizes: Ints
    summaries: Floats
    artifacts: dict[int, bytes]
    pooled: dict[int, str]
    verdicts: dict[int, Verdict]
