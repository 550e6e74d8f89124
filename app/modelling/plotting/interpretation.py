"""What each input does to the prediction, in words."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from app.formula.levels import format_date_label, format_utc_time
from app.formula.nodes import Variable, build_call
from app.formula.terms import Factor, list_term_variables
from app.modelling.analysis.averaging import average, levels_of
from app.modelling.analysis.linear_functions import inferred
from app.modelling.plotting.view import ModelView
from app.plots.page import figure_text
from app.plots.vega import short

MAX_INPUTS, MAX_LEVELS = 8, 4
LOGS = {"log": 1.0, "log2": np.log(2), "log10": np.log(10)}


@dataclass(frozen=True, slots=True)
class _Question:
    """Each of `changes` has its words, and the cell that is set against `base`."""

    base: Any
    changes: list[tuple[str, Any]]
    opening: str = ""


def meanings(view: ModelView) -> list[str]:
    """Return a sentence for each of the strongest inputs."""
    model, found = view.model, []
    left = view.formula.response.expression
    rate = LOGS.get(left.function) if left.operands and not left.operands[0].function else None
    is_undone = bool(model.encoder.inverse) and rate is None
    for name in [name for name, size in view.strengths.items() if size > 0][:MAX_INPUTS]:
        is_category = name in model.encoder.state.levels
        asked = _of_levels(view, name) if is_category else _of_number(view, name, is_undone)
        if not asked.changes:
            continue
        settings = [{name: cell} for cell in (asked.base, *(cell for _, cell in asked.changes))]
        rows = view.held, view.held.all_rows
        means = average(model, *rows, settings, is_target_scale=is_undone, work=1e6)
        gradients = means.gradients[:, 1:] - means.gradients[:, :1]
        gaps = inferred(model, gradients, means.values[1:] - means.values[0], None)
        parts = [
            f"{words} {_amount(gap, rate)}"
            for (words, _), gap in zip(asked.changes, gaps, strict=True)
            if np.isfinite(gap["estimate"])
        ]
        found += [f"{asked.opening}{'; '.join(parts)}."] * bool(parts)
    return found


def _of_levels(view: ModelView, name: str) -> _Question:
    """Against the reference, if it has one and is not rare, or else the commonest level."""
    levels, cells = view.model.encoder.state.levels[name], levels_of(view.model, name)
    order = np.argsort(levels.row_counts, kind="stable")[::-1][: MAX_LEVELS + 1].tolist()
    coded = (zip(each.term, each.codes, strict=True) for each in view.model.encoder.terms)
    codes = [own for pairs in coded for factor, own in pairs if own and factor.key == name]
    base = levels.names[next((code for code in order if codes and code not in codes[0]), order[0])]
    others = [label for code in sorted(order) if (label := levels.names[code]) != base]
    more = f" (the commonest {len(order)} of {len(cells):,})" if len(order) < len(cells) else ""
    opening = f"For {short(name)}{more}, against {_level(base)}: "
    return _Question(cells[base], [(_level(label), cells[label]) for label in others], opening)


def _level(name: str) -> str:
    return short(name) if name.isalpha() else f"“{short(name)}”"


def _of_number(view: ModelView, name: str, is_undone: bool) -> _Question:
    """A unit's effect is given only where it is the same everywhere."""
    model, shown, column = view.model, short(name), view.model.encoder.columns[name]
    low, high, mean, deviation = model.ranges[name]
    is_date = column.type == "datetime"
    cell = format_utc_time if is_date else float
    terms = [
        term
        for term in (*view.formula.terms, view.formula.offsets)
        if name in list_term_variables(term)
    ]
    alone = terms[0][0] if not is_undone and len(terms) == len(terms[0]) == 1 else None
    straight = [Factor(Variable(name), kind, 1) for kind in ("curve", "trend")]
    if alone in (Factor.from_column(name), *straight):
        step = 1.0 if 0.3 < deviation < 1_000 else 10 ** np.floor(np.log10(deviation or 1))
        words = f"Each extra {'unit' if step == 1 else figure_text(step)} of {shown}"
        if is_date:
            unit, step = ("year", 365.25) if high - low > 365 else ("day", 1.0)
            words = f"Each {unit} later in {shown}"
        return _Question(cell(mean - step / 2), [(words, cell(mean + step / 2))])
    if alone in [Factor(build_call(log, Variable(name))) for log in LOGS]:
        return _Question(mean, [(f"Each 10% more {shown}", mean * 1.1)])
    values = view.held.file.read_numbers(column)
    values, which = np.append(values[np.isfinite(values)], mean), "the middle half of the rows"
    ends = np.quantile(values, [0.25, 0.75], method="nearest").tolist()
    if ends[0] == ends[1]:
        which, ends = "its range", [low, high]
    start, stop = (format_date_label(end)[:10] if is_date else figure_text(end) for end in ends)
    words = f"On average, taking {shown} from {start} to {stop} ({which})"
    return _Question(cell(ends[0]), [(words, cell(ends[1]))])


def _amount(gap: dict[str, float], rate: float | None) -> str:
    """`rate` takes the left side to a natural log, whose changes read as percentages."""
    values = np.array([gap["estimate"], gap["conf_low"], gap["conf_high"]])
    values = values if rate is None else 100 * np.expm1(values * rate)
    sign, unit = np.sign(values[0]) or 1, "" if rate is None else "%"
    size, *ends = (
        figure_text(value, 2 if unit else 3) + unit
        for value in (abs(values[0]), *np.sort(values[1:] * sign))
    )
    doubt = f" ({ends[0]} to {ends[1]})" if values[1] * values[2] > 0 else ", which could be chance"
    return f"{'adds' if sign > 0 else 'takes off'} {size}" + doubt * bool(np.isfinite(values).all())
