"""Seeded datasets whose faults are known, with varied features and varied forms of each fault."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

SHAPES = [
    lambda random, n: random.normal(size=n),
    lambda random, n: random.uniform(0.1, 1, n),
    lambda random, n: random.lognormal(0, 0.7, n),
    lambda random, n: random.exponential(size=n),
    lambda random, n: random.standard_t(5, n),
    lambda random, n: random.integers(1, 11, n).astype(float),
    lambda random, n: (random.permutation(n) < 0.3 * n).astype(float),
]
BENDS = [
    lambda z: z**2,
    lambda z: np.log(z - z.min() + 0.1),
    lambda z: np.exp(z.clip(max=3)),
    lambda z: np.abs(z - np.median(z)),
    lambda z: np.tanh(2 * z),
]
FANS = [
    lambda z: np.exp(0.5 * z.clip(-3, 3)),
    lambda z: 0.3 + 2 * z.argsort().argsort() / len(z),
    lambda z: 0.4 + np.abs(z),
    lambda z: np.where(z > np.median(z), 3.0, 1.0),
]
SKEWS = [
    lambda random, n: random.exponential(size=n),
    lambda random, n: -random.exponential(size=n),
    lambda random, n: random.chisquare(4, n),
    lambda random, n: random.lognormal(0, 0.6, n),
    lambda random, n: random.lognormal(0, 1, n),
]
HARMLESS = ("lag-one correlation 0.02", "spread varying by 2%", "t errors, 40 df")
FAULTS = {
    "a bend": "linearity",
    "a fan": "homoscedasticity",
    "lag-one correlation 0.5": "independence",
    "skewed errors": "normality",
    "a near-duplicate feature": "multicollinearity",
    "one wild point": "influence",
    "rows that share a unit": "independence",
    "outliers that hide each other": "influence",
}
PAIRS = {
    "a bend + a fan": "linearity",
    "a bend + rows that share a unit": "linearity",
    "a fan + rows that share a unit": "independence",
    "a fan + a near-duplicate feature": "homoscedasticity",
    "lag-one correlation 0.5 + skewed errors": "independence",
}
"""Two faults at once, with the one to mend first."""


def standard(values):
    return (values - values.mean()) / values.std()


def simulate(kind, n, seed):
    """Return a table with target y. The errors have unit size, before any fault.

    A third of the tables have a category, and a third a `unit`, which is no feature.
    """
    random = np.random.default_rng([seed, n, sum(kind.encode())])

    def pick(options):
        return options[random.integers(len(options))]

    width = pick([1, 2, 3, 5, 8] + [15] * (n > 100))
    # The first feature carries any fault, so it is never the binary one.
    columns = [pick(SHAPES[: -1 if j == 0 else None])(random, n) for j in range(width)]
    if random.random() < 0.2:
        columns[0] = np.sort(columns[0])  # A trend, as time series have.
    if width > 1 and random.random() < 0.5:
        columns[-1] = standard(columns[-1]) + 0.6 * standard(columns[0])
    slopes = random.uniform(0.3, 2, width) * random.choice([-1, 1], width)
    mean, first = slopes @ [standard(column) for column in columns], standard(columns[0])
    errors = random.normal(size=n)
    others, faults = {}, kind.split(" + ")
    if random.random() < 1 / 3:
        levels = random.integers(pick([2, 3, 6] + [12] * (n > 100)), size=n)
        others["group"], mean = [f"g{v}" for v in levels], mean + random.normal(size=12)[levels]
    units = pick([np.sort, random.permutation])(np.arange(n) // pick([4, 8, 12]))
    if "rows that share a unit" in faults or random.random() < 1 / 3:
        others["unit"] = [f"u{unit}" for unit in units]
    for fault in reversed(faults):
        match fault:
            case "lag-one correlation 0.02" | "lag-one correlation 0.5":
                errors = lfilter([1], [1, -float(fault.split()[-1])], errors)
            case "spread varying by 2%":
                errors *= np.exp(0.02 * standard(mean))
            case "t errors, 40 df":
                errors = random.standard_t(40, n)
            case "a bend":
                bend = pick(BENDS)(first)
                bend -= np.polyval(np.polyfit(first, bend, 1), first)
                mean = mean + standard(bend) * random.uniform(0.5, 2) * random.choice([-1, 1])
            case "a fan":
                errors *= pick(FANS)(pick([first, standard(mean)]))
            case "skewed errors":
                errors = standard(pick(SKEWS)(random, n))
            case "a near-duplicate feature":
                columns.append(first + random.normal(size=n) * random.uniform(0.005, 0.15))
            case "rows that share a unit":  # So does a feature, or no slope would be harmed.
                own, shared = random.normal(size=(2, n))[:, units]
                columns.append(own)
                mean, errors = mean + own, (errors + shared) / 2**0.5
            case "one wild point":
                row = random.integers(n)
                errors[row] = pick([8, 12, 30, 300]) * random.choice([-1, 1])
                if random.random() < 0.5:  # Far out in a feature too.
                    reach = pick([5, 10, 30])
                    columns[0][row] = columns[0].mean() + reach * columns[0].std()
                    mean[row] += slopes[0] * (reach - first[row])
                    errors[row] *= 1 + reach / 10
            case "outliers that hide each other":
                rows = random.permutation(n)[: int(n * random.uniform(0.03, 0.15))]
                reach = random.normal(pick([3, 5, 8]), 0.3, len(rows))
                columns[0][rows] = columns[0].mean() + reach * columns[0].std()
                mean[rows] += slopes[0] * (reach - first[rows])
                errors[rows] += pick([10, 15, 30]) * random.choice([-1, 1])
    table = {
        f"x{j + 1}": (column + pick([0, 0, 100])) * 10.0 ** random.integers(-3, 5)
        for j, column in enumerate(columns)
    }
    y = mean + errors
    y += pick([0, 1 - y.min(), 100 - y.min()])
    return pd.DataFrame(table | others | {"y": y * 10.0 ** random.integers(-2, 5)})
