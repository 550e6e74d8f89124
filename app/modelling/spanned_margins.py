"""Finding the margins of interactions that a fixed effect or a category already spans.

In `treat:C(t, ref=-1) | id + t` the unit effects span `treat`, as its own term would. So the
interaction has treatment contrasts, and its coefficients are relative to the reference period.
"""

from collections.abc import Callable, Iterable

import numpy as np

from app.arrays import Ints
from app.data.frame import Labels
from app.data.scanning.table_file import Rows
from app.formula.binding import ComputedColumn
from app.formula.coding import list_margins
from app.formula.encoder import is_category
from app.formula.group_index import GroupIndex
from app.formula.nodes import Expression
from app.formula.terms import format_term_name
from app.modelling.computed_columns import cells
from app.modelling.plan import Plan
from app.regression.absorption import is_nested


def find_spanned_margins(
    plan: Plan, rows: Rows, bind: Callable[[Expression], ComputedColumn]
) -> list[str]:
    """Name the spanned margins of the interactions in which a factor has an explicit `ref`."""
    formula = plan.formula
    margins = {
        format_term_name(margin): margin
        for term in formula.terms
        if len(term) > 1 and any(factor.reference is not None for factor in term)
        for margin in list_margins(term)
    }
    if not margins:
        return []

    def encode_groups(expressions: Iterable[Expression]) -> Ints:
        parts = list(map(bind, expressions))
        values = [cells(plan.dataset, part, rows) for part in parts]
        # Missing cells count as one more value.
        columns = [
            v.codes + 0.0 if isinstance(v, Labels) else np.nan_to_num(v, nan=np.inf) for v in values
        ]
        return GroupIndex.fit(parts, columns)[1]

    categories = [
        (term[0].expression,)
        for term in formula.terms
        if len(term) == 1 and is_category(term[0], plan.dataset.columns)
    ]
    groupings = [encode_groups(parts) for parts in [*formula.absorbed, *categories]]
    spanned = []
    for name, margin in margins.items():
        codes = encode_groups(factor.expression for factor in margin)
        if any(is_nested(grouping, codes) for grouping in groupings):
            spanned.append(name)
    return spanned
