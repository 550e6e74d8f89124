"""A type II F test for each term."""

from dataclasses import replace

import numpy as np

from app.data.names import quote_all
from app.errors import notice
from app.modelling.finished_fit import Fit
from app.regression.inference import FTest, term_test
from app.schemas.analysis import Anova, TermTest


def anova(fit: Fit) -> Anova:
    model = fit.predictor.model
    ols = replace(model.ols, line=model.line)
    covariance = model.covariance
    terms = model.encoder.terms
    items: list[TermTest] = []
    warnings = []
    for coded in terms:
        test = FTest(len(coded.columns))
        if covariance:
            own = set(coded.term)
            wider = [other for other in terms if own and own < set(other.term)]
            containing = [column for other in wider for column in other.columns]
            test = term_test(ols, covariance, coded.columns, containing)
        if model.withheld_directions is not None and np.isnan(test.statistic):
            test = FTest(test.df)  # The sum of squares needs what the bundle withheld.
        items.append(
            {
                "term": coded.name,
                "df": test.df,
                "sum_sq": test.sum_sq,
                "f_statistic": test.statistic,
                "p_value": test.p_value,
            }
        )
    if covariance is None:
        message = f"The tests are null, because {model.why_no_inference}."
        warnings.append(notice("no_inference", message))
    elif untested := [item["term"] for item in items if np.isnan(item["p_value"])]:
        message = (
            f"There is no test of {quote_all(untested)}: the other terms determine it, the fit is "
            "exact, or it rests on too few rows or clusters for the robust covariance."
        )
        warnings.append(notice("undefined_statistic", message))
    return {
        "items": items,
        "next_cursor": None,
        "covariance": model.recipe.covariance,
        "df_residual": int(covariance.df) if covariance else None,
        "residual_sum_sq": ols.rss if covariance else np.nan,
        "warnings": warnings,
    }
