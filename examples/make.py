"""Write the example tables. They are synthetic: no row describes anything real."""

from pathlib import Path

import numpy as np
import pandas as pd

DISTRICTS = {"Centre": 0.35, "Harbour": 0.15, "North": 0.0, "South": -0.15}


def houses(random, n=400):
    """Effects multiply, as they do for real prices, so a straight line fits poorly."""
    table = pd.DataFrame(
        {
            "area": random.uniform(40, 200, n).round().astype(int),
            "age": random.integers(0, 80, n),
            "district": random.choice(list(DISTRICTS), n),
        }
    )
    log_price = 11.6 + 0.009 * table.area - 0.005 * table.age + table.district.map(DISTRICTS)
    return table.assign(price=np.exp(log_price + random.normal(0, 0.12, n)).round(-2).astype(int))


def experiment(random, n=600):
    """The new checkout adds 3 to what a customer spends."""
    before, arm = random.normal(80, 20, n).round(2), random.choice(["control", "new"], n)
    spend = 10 + 0.9 * before + 3 * (arm == "new") + random.normal(0, 8, n)
    return pd.DataFrame({"arm": arm, "before": before, "spend": spend.round(2)})


def stores(random, n=60, years=range(2017, 2025)):
    """A unit of price costs 4 of sales, but better-placed stores both charge and sell more."""
    table = pd.MultiIndex.from_product([range(n), years], names=["store", "year"]).to_frame()
    place = random.normal(size=n)[table.store]
    price = (10 + 2 * place + random.normal(size=len(table))).round(2)
    sales = 200 + 30 * place + 2 * (table.year - 2017) - 4 * price
    sales += random.normal(0, 5, len(table))
    return table.assign(store=table.store.map("S{:02}".format), price=price, sales=sales.round(1))


def visits(random, n=96):
    """Visits grow by 0.8% a month, and peak each July."""
    month = pd.date_range("2017-01-01", periods=n, freq="MS")
    season = 0.2 * np.cos((month.month - 7) * np.pi / 6)
    count = 5_000 * np.exp(0.008 * np.arange(n) + season + random.normal(0, 0.03, n))
    return pd.DataFrame({"date": month, "visits": np.round(count).astype(int)})


for make in (houses, experiment, stores, visits):
    path = Path(__file__).with_name(f"{make.__name__}.csv")
    make(np.random.default_rng(11)).to_csv(path, index=False)
