"""Named time zones, and pandas' Period columns."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from app.data.type_inference.dates import convert_local_to_utc
from app.data.zones import compute_zone_offsets
from app.formula.datetime_functions import DATE_PARTS, extract_date_part
from tests.data.helpers import arrow, parquet

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Australia/Lord_Howe", "Africa/Casablanca"])
def test_offsets_match_zoneinfo(zone):
    seconds = np.random.default_rng(0).integers(-3e9, 6e9, 5_000)
    expected = [
        (EPOCH + timedelta(seconds=second)).astimezone(ZoneInfo(zone)).utcoffset().total_seconds()
        for second in seconds.tolist()
    ]
    assert (compute_zone_offsets(seconds * 10**6, zone) / 1e6).tolist() == expected


def test_daylight_saving_applies_after_2037():
    days = (datetime(2050, 7, 1, 10, tzinfo=UTC) - EPOCH) / timedelta(days=1)
    assert extract_date_part(DATE_PARTS["hour"], np.array([days]), "Europe/Berlin") == [12]


def test_local_times_around_transitions():
    # Berlin's clocks change at 01:00 UTC on the last Sundays of March and October.
    expected = {
        datetime(2050, 3, 27, 1, 59): datetime(2050, 3, 27, 0, 59),
        datetime(2050, 3, 27, 2, 30): datetime(2050, 3, 27, 1),
        datetime(2050, 3, 27, 3, 1): datetime(2050, 3, 27, 1, 1),
        datetime(2050, 10, 30, 2, 30): datetime(2050, 10, 30, 0, 30),
        datetime(2050, 10, 30, 3): datetime(2050, 10, 30, 2),
        None: None,
    }
    moments = convert_local_to_utc(pa.array(list(expected)), "Europe/Berlin")
    assert moments.to_pylist() == list(expected.values())


@pytest.mark.parametrize("zone", ["Mars/Olympus", "Europe", "+25:00", "+ab"])
def test_an_unknown_zone_keeps_its_moments_and_refuses_date_parts(api, zone):
    moments = pa.array(np.arange(12) * 3_600_000_000, pa.timestamp("us", zone))
    content = parquet({"t": moments, "y": np.arange(12.0) ** 2})
    dataset = api.post("/v1/datasets", content=content).json()
    assert [warning["code"] for warning in dataset["warnings"]] == ["unknown_time_zone"]
    assert api.rows(dataset["id"])[1]["t"] == "1970-01-01T01:00:00"
    assert api.try_fit(dataset["id"], "y ~ hour(t)").json()["code"] == "unknown_time_zone"
    for request in ({"formula": "y ~ t"}, {"target": "y", "method": "auto"}):
        model = api.fit(dataset["id"], **request)
        assert api.post(f"/v1/models/{model['id']}/predict", content=content).status_code == 200


@pytest.mark.parametrize("write_file", [parquet, arrow])
@pytest.mark.parametrize(
    ("period", "expected"),
    [
        (pd.Period("2020-01", "M"), datetime(2020, 1, 1)),
        (pd.Period("2020Q1", "Q-MAR"), datetime(2019, 4, 1)),
        (pd.Period("1965", "Y"), datetime(1965, 1, 1)),
        (pd.Period("2024-01-10", "W"), datetime(2024, 1, 8)),
        (pd.Period("2024-01-10 09:00", "h"), datetime(2024, 1, 10, 9)),
    ],
)
def test_a_period_is_its_start(read_file, write_file, period, expected):
    upload = read_file(write_file(pd.DataFrame({"p": pd.array([period, None])})))
    assert upload.columns["p"].type == "datetime"
    assert upload.cells["p"] == [expected, None]


def test_a_server_that_has_not_imported_pandas_reads_periods(api):
    periods = pd.DataFrame({"p": pd.period_range("2020-01", periods=2, freq="M")})
    dataset = api.post("/v1/datasets", content=parquet(periods)).json()
    assert api.rows(dataset["id"]) == [{"p": "2020-01-01"}, {"p": "2020-02-01"}]
