import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.diagnostic import normal_ad

from app.diagnostics.order_tests import anderson_darling, shapiro_wilk


@pytest.mark.parametrize("n", [3, 4, 5, 6, 11, 12, 50, 5_000])
@pytest.mark.parametrize("seed", range(4))
def test_they_equal_scipy_and_statsmodels(n, seed):
    values = np.sort(np.random.default_rng(seed).gamma(10 ** (seed + 1), size=n))
    scores = stats.zscore(values, ddof=1)
    for ours, theirs in [(shapiro_wilk, stats.shapiro), (anderson_darling, normal_ad)]:
        found, (statistic, p_value) = ours(scores), theirs(values)
        assert found.statistic == pytest.approx(statistic, rel=1e-7)
        assert found.p_value == pytest.approx(p_value, rel=1e-4, abs=1e-12)
