"""A table with every type of column, and a request for every kind of model."""

import numpy as np
import pandas as pd

ODD = 'it\'s "odd" `x` {0} \\ %s'
LEVELS = [
    "North",
    "O'Neil",
    'say "hi"',
    "a\\b",
    "</script>",
    "x'); DROP TABLE t; --",
    "Žilina",
    "constructor",
]


def mixed_table(n=600, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "x": random.uniform(1, 9, n),
            "z": random.normal(size=n),
            "k": random.integers(0, 4, n) * 1.0,
        }
    )
    table["g"] = random.choice(LEVELS, n, p=[0.3, 0.2, 0.15, 0.15, 0.1, 0.08, 0.015, 0.005])
    table["h"] = random.choice(["lo", "mid", "hi"], n)
    table["firm"] = random.integers(0, 30, n) * 1.0
    table["flag"] = random.random(n) < 0.4
    table["day"] = pd.Timestamp("2019-06-01") + pd.to_timedelta(random.integers(0, 900, n), "D")
    table["at"] = (
        (table.day + pd.to_timedelta(random.integers(0, 86_400, n), "s"))
        .dt.tz_localize("UTC")
        .dt.tz_convert("Europe/Paris")
    )
    table[ODD] = random.lognormal(size=n)
    table["gappy"] = np.where(random.random(n) < 0.1, np.nan, random.normal(size=n))
    table["sparse"] = table.h.mask(random.random(n) < 0.1)
    days = (table.day - table.day.min()).dt.days
    mean = (
        0.2 * table.x + np.sin(2 * table.z) + 0.4 * table.flag * table.z + 0.5 * (table.h == "hi")
    )
    mean += days / 500 + 0.3 * np.sin(days * 2 * np.pi / 365) + table.gappy.fillna(1) / 4
    table["y"] = np.exp(mean + random.normal(0, 0.2, n))
    return table.assign(share=table.y / (table.y + 10), line=mean + random.normal(0, 0.2, n))


def awkward_rows(n=300):
    """New rows with gaps, new levels, other spellings, and values far out or off a domain."""
    table, random = mixed_table(n, seed=1).astype({"flag": object}), np.random.default_rng(2)
    extremes = [0, -1, 1, -3.5, 40, 800, -800, 1e-200, 1e60, 1e120, np.inf]
    strange = dict.fromkeys(["x", "z", "k", "firm", "gappy", ODD], extremes)
    strange |= dict.fromkeys(
        ["g", "h", "sparse"], ("new", "NORTH", " North ", "Lo", "", "toString")
    )
    strange["day"] = pd.to_datetime(["2020-02-29", "1969-12-31", "2000-03-01", "2031-01-01"])
    strange["at"] = pd.to_datetime(
        ["2021-03-28 01:00", "2021-03-28 00:59", "2020-12-31 23:30"], utc=True
    ).tz_convert("Europe/Paris")
    for name in table:
        for cell in strange.get(name, ()):
            table.loc[random.integers(n, size=2), name] = cell
        table.loc[random.integers(n, size=4), name] = None
    return table


_ODD = "`" + ODD.replace("\\", "\\\\").replace("`", "\\`") + "`"
_MENDING = {"missing": "impute", "min_level_count": 20}
KINDS = {
    "plain": {"formula": f"y ~ x + z + g + flag + day + {_ODD}"},
    "bare": {"formula": "y ~ 1"},
    "aliased": {"formula": "y ~ 0 + h + x + I(2 * x) + h:flag:z"},
    "mended": {"formula": "log(y) ~ gappy * sparse + g + C(k) + flag + log(x)", **_MENDING},
    "bases": {
        "formula": "sqrt(y) ~ ns(z, 5) * h + poly(x, 4) + poly(gappy, 2, raw=TRUE):z + ns(day, 3)"
    },
    "dates": {
        "formula": "y ~ year(at) + month(at) + hour(at) + weekday(day) + quarter(day) "
        "+ I(day >= '2020-02-29') + C(day > '2021-01-01')"
    },
    "tests": {
        "formula": """y ~ I(g == "O'Neil") + I(sparse %in% c("lo", "hi") | gappy > 0) """
        "+ I(k %in% c(1, 3)):x",
        "missing": "impute",
    },
    "offset": {"formula": "1/y ~ scale(x) + I(z - mean(z)) + offset(x / 100)", "weights": "1/x"},
    "logit": {"formula": "qlogis(share) ~ x + z", "covariance": "HC3"},
    "absorbed": {"formula": "log(y) ~ x + ns(z, 3) | firm + g", "cluster": "firm"},
    "crossed": {"formula": "y ~ x + gappy | h^flag^year(day) + firm", **_MENDING},
    "disconnected": {"formula": "y ~ x | h + k", "where": '(h == "lo") == (k == 0)', **_MENDING},
    "grouped": {"formula": "log(y) ~ x + z + h", "group_by": ["g"]},
    "grouped_bases": {
        "formula": "sqrt(y) ~ ns(z, 3) + gappy + sparse",
        "group_by": ["k", "flag"],
        "missing": "impute",
    },
    "summarised": {"formula": "log(y) ~ x + z", "group_by": ["firm"], "diagnose": False},
    "lasso": {"formula": "y ~ x + z + g + poly(k, 2)", "penalty": {"kind": "lasso"}},
    "robust": {"formula": "log1p(y) ~ x + h", "method": "robust"},
    "descent": {"formula": "y ~ x + z", "method": "gradient_descent", "bounds": {"x": [0, 1]}},
    "auto": {
        "target": "y",
        "method": "auto",
        "features": ["x", "z", "g", "h", "flag", "day", "gappy"],
    },
    "auto_line": {
        "target": "line",
        "method": "auto",
        "features": ["x", "z", "sparse", "flag", "at", ODD],
    },
}
