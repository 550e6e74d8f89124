"""A model's report."""

from collections import Counter

from app.diagnostics.checks import CHECKS
from app.diagnostics.finding import listing
from app.diagnostics.verdict import UNSURE
from app.jsontext import Body
from app.modelling.analysis.group_results import group_verdicts
from app.modelling.finished_fit import Fit
from app.modelling.plotting.interpretation import meanings
from app.modelling.plotting.of_models import draw, numeric_terms
from app.modelling.plotting.view import ModelView
from app.modelling.recipe import Recipe
from app.modelling.warnings import merged
from app.plots.page import page
from app.plots.renderer import Renderer
from app.schemas.fit_request import AUTO
from app.schemas.models import SolverInfo

MAX_POINTS = 600
"""Fewer than in a plot of its own, so that the page is small enough to send."""
MAX_CHECKED_GROUPS, MAX_SHOWN_GROUPS = 1_000, 300


def report(fit: Fit, renderer: Renderer) -> str:
    view = ModelView(fit, in_order=True, max_points=MAX_POINTS)
    (body, diagnosis), recipe = view.diagnosed, view.model.recipe
    model, has_terms = view.model, bool(view.formula.terms)
    shown = {
        "actual_vs_predicted": True,
        "fit": not model.is_automatic,
        "coefficients": not model.is_automatic,
        "effects": model.is_automatic and has_terms,
        "path": model.penalty and has_terms,
        "cost": body["solver"]["epochs"] is not None,
    }
    kinds = {kind: kind for kind, is_shown in shown.items() if is_shown}
    for check in diagnosis["checks"]:
        if check["status"] != "not_applicable" and CHECKS[check["name"]].plot not in kinds:
            kinds[check["name"]] = CHECKS[check["name"]].plot
    if view.check("linearity")["remedies"] and numeric_terms(view):
        kinds["linearity_detail"] = "partial_residuals"
    figures = {}
    for place, kind in kinds.items():
        spec = draw(view, kind)
        svg = renderer.render(spec, "svg").decode()
        figures[place] = {"svg": svg, "description": spec["description"]}
    dataset = view.training.plan.dataset.name or "an unnamed dataset"
    method = _method(recipe, body["solver"])
    facts: Body = {
        "target": view.formula.target,
        "dataset": dataset,
        "method": method,
        "unsure": UNSURE,
        "left": view.formula.response.name,
        "is_median": bool(model.encoder.inverse) and not model.is_automatic,
        "request": recipe.request,
        "meanings": meanings(view),
        "importance": _importance(view),
        "dropped": [
            row["term"] for row in body["coefficients"] if model.penalty and row["estimate"] == 0
        ],
    }
    warnings = merged(body["warnings"] + diagnosis["warnings"])
    return page(
        body, diagnosis, figures, warnings=warnings, groups=_groups(fit), checks=CHECKS, **facts
    )


def _importance(view: ModelView) -> list[tuple[str, float]]:
    """Return the size of each input's effect, as a share of their sum.

    An automatic model's interactions are centred, so they can be told from their inputs.
    """
    sizes = view.strengths
    if view.model.is_automatic:
        names, marks = view.model.parts
        sizes = dict(zip(names, view.sizes(marks).tolist(), strict=True))
    total = sum(sizes.values()) or 1
    return sorted(((name, size / total) for name, size in sizes.items()), key=lambda pair: -pair[1])


def _groups(fit: Fit) -> Body | None:
    """Return the groups that cannot be trusted or have no model of their own, the worst first."""
    if not (groups := fit.predictor.model.groups):
        return None
    verdicts = group_verdicts(fit, groups, range(min(len(groups.keys), MAX_CHECKED_GROUPS)))
    found = [(code, "fail", v["message"]) for code, v in verdicts.items() if v["status"] == "fail"]
    found += [(code, "not_applicable", f"Pooled, as {why}.") for code, why in groups.pooled.items()]
    rows = [
        (groups.keys.format_label(c), int(groups.sizes[c]), *rest)
        for c, *rest in found[:MAX_SHOWN_GROUPS]
    ]
    counts = Counter[str](verdict["status"] for verdict in verdicts.values())
    counts.update(
        pooled=len(groups.pooled), unchecked=len(groups.keys) - len(verdicts) - len(groups.pooled)
    )
    by = listing([part.name for part in groups.keys.parts], 8)
    return {
        "by": by,
        "total": len(groups.keys),
        "counts": counts,
        "rows": rows,
        "more": len(found) - len(rows),
    }


def _method(recipe: Recipe, solver: SolverInfo) -> str:
    text = "least squares" if recipe.method != AUTO else "automatic search, with shrinkage"
    if recipe.penalty:
        text = f"{recipe.penalty.replace('_', ' ')} (alpha {solver['alpha']:.4g})"
    if recipe.method == "robust":
        text = text.replace("least squares", "MM regression") if not recipe.penalty else text
        text = f"robust {text}"
    elif recipe.method not in ("ols", AUTO):
        text += f" by {recipe.method.replace('_', ' ')}"
        text += ", not converged" * (not solver["converged"])
    text = "weighted " * bool(recipe.weights) + text + ", within bounds" * bool(recipe.bounds)
    return text[0].upper() + text[1:]
