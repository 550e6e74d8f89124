"""An extension gives what one upload of all the rows would, or is refused."""

import shutil
from pathlib import Path
from random import Random

import pytest

from app.data.options import ReadOptions
from app.data.scanning.extension import ingest_extension
from app.data.scanning.table import Table
from app.data.scanning.table_file import TableFile
from app.data.type_inference.statistics_state import MAX_STATE_LEVELS
from app.settings import Settings
from tests.support.case_files import get_case_path
from tests.support.cell_styles import CELL_FAMILIES, draw_cells, write_csv
from tests.support.kinds import mixed_table
from tests.support.server import body_of, refusal


def post_rows(api, content, **query):
    return api.post("/v1/datasets", params=query, content=content)


def write_rows(cells, first_row, delimiter):
    row_numbers = range(first_row, first_row + len(cells))
    return write_csv({"row_id": [f"r{row}" for row in row_numbers], "v": cells}, delimiter)


def assert_same_dataset(api, actual, expected, context=None):
    assert actual["columns"] == expected["columns"], context
    assert api.rows(actual["id"]) == api.rows(expected["id"]), context


@pytest.mark.parametrize("family", CELL_FAMILIES)
def test_random_extensions_match_one_upload(api, family):
    random = Random(family)
    accepted_count = 0
    for _ in range(80):
        delimiter = random.choice(",;\t")
        options = {"header_row": 1}
        cells = draw_cells(random, family, random.randint(1, 8))
        dataset = api.upload(write_rows(cells, 0, delimiter), **options)
        for _ in range(3):
            new_cells = draw_cells(random, family, random.randint(1, 8))
            if random.random() < 0.3:
                new_cells = random.choices(cells, k=3)
            own_options = {"na_values": "-999,NA,1900-01-01"} if random.random() < 0.1 else {}
            content = write_rows(new_cells, len(cells), delimiter)
            extended = post_rows(api, content, extends=dataset, **own_options)
            if extended.status_code == 422:
                continue
            context = (cells, new_cells, delimiter, options, own_options)
            cells = cells + new_cells
            options = options | own_options
            whole = body_of(post_rows(api, write_rows(cells, 0, delimiter), **options), 201)
            assert_same_dataset(api, body_of(extended, 201), whole, context)
            dataset = extended.json()["id"]
            accepted_count += 1
    assert accepted_count > 120  # Of 240, so that refusing everything fails.


@pytest.mark.parametrize(
    ("name", "cause"), [("extend_missing_code", "na_values=-999"), ("extend_unit", "mixes units")]
)
def test_codes_and_units_are_judged_with_the_earlier_rows(api, name, cause):
    dataset = api.upload(get_case_path(name).read_bytes())
    content = get_case_path(f"{name}_next").read_bytes()
    assert cause in refusal(post_rows(api, content, extends=dataset))


@pytest.mark.parametrize("query", [{}, {"types": "promo:category"}])
def test_an_empty_column_takes_the_type_of_its_first_values(api, query):
    dataset = api.upload(get_case_path("extend_empty_column").read_bytes())
    content = get_case_path("extend_empty_column_next").read_bytes()
    extended = api.upload(content, extends=dataset, **query)
    assert [row["promo"] for row in api.rows(extended)] == [None, None, None, "SAVE"]
    assert len(api.rows(dataset)) == 3


@pytest.mark.parametrize(
    ("earlier", "new", "query", "expected"),
    [
        # Beside the new rows alone, 1000 would look like a code for missing.
        ("200 990 1500", "1 2 3 1000 1000 1000 1000", {}, [200, 990, 1500, 1, 2, 3, *[1000] * 4]),
        ("1 2 -999 3", "-999 4", {"na_values": "-999"}, [1, 2, None, 3, None, 4]),
        ("01/02/2024", "25/02/2024", {}, ["2024-02-01", "2024-02-25"]),
        ("25/02/2024", "01/02/2024", {}, ["2024-02-25", "2024-02-01"]),
        ("25/02/2024", "01/02/2024", {"date_order": "mdy"}, ["2024-02-25", "2024-01-02"]),
        ("1,500", "2,5", {}, [1.5, 2.5]),
        ("1.5", "1,500", {"decimal": ","}, [1.5, 1.5]),
        ("1kg 2kg", "0", {}, [1, 2, 0]),
        ("alpha beta gamma delta", "rc 1.1 1.2", {}, "alpha beta gamma delta rc 1.1 1.2".split()),
        ("north", "North North", {}, ["North"] * 3),
    ],
)
def test_accepted_extensions(api, earlier, new, query, expected):
    dataset = api.upload(write_rows(earlier.split(), 0, ";"))
    extended = api.upload(write_rows(new.split(), 100, ";"), extends=dataset, **query)
    assert [row["v"] for row in api.rows(extended)] == expected


@pytest.mark.parametrize(
    ("earlier", "new"),
    [("x,y\n1.5,2\n", "x;y\n1,500;2\n"), ("x;y\n1,5;2\n", "x,y\n1.500,2\n")],
)
def test_another_delimiter_does_not_inherit_the_decimal_mark(api, earlier, new):
    assert "Set decimal" in refusal(post_rows(api, new, extends=api.upload(earlier)))


def test_inherited_types_do_not_accept_a_new_unit(api):
    dataset = api.upload("w,y\n1kg,1\n2kg,2\n", types="w:number")
    assert "'500g'" in refusal(post_rows(api, "w,y\n500g,3\n", extends=dataset))
    assert api.rows(api.upload("w,y\n3kg,3\n", extends=dataset))[-1]["w"] == 3


def test_spellings_match_among_more_levels_than_the_state_holds(api):
    names = [f"Store {index}" for index in range(MAX_STATE_LEVELS + 1) for _ in range(3)]
    dataset = api.upload(write_rows(names, 0, ","))
    extended = api.upload(write_rows(["STORE 1000"], len(names), ","), extends=dataset)
    assert api.rows(extended)[-1]["v"] == "Store 1000"


def test_a_dataset_without_a_saved_survey_keeps_its_conventions(api):
    """Scores have none, like the datasets of formats 1 and 2."""
    content = "x;w;day\n1;1,5kg;25/01/2024\n2;2,5kg;26/01/2024\n3;4kg;27/01/2024\n"
    dataset = api.upload(content)
    request = {"dataset_id": dataset, "keep": ["w", "day"], "interval": None}
    model = api.fit(dataset, "w ~ x")
    scores = body_of(api.post(f"/v1/models/{model['id']}/score", json=request), 201)["id"]
    header = "row;w;day;prediction\n"
    last_row = api.rows(api.upload(header + "3;1,500kg;01/02/2024;1\n", extends=scores))[-1]
    assert (last_row["w"], last_row["day"]) == (1.5, "2024-02-01")
    assert "units" in refusal(post_rows(api, header + "3;2lb;01/02/2024;1\n", extends=scores))


@pytest.mark.parametrize("format_number", [1, 2])
def test_a_dataset_of_a_released_format_can_be_extended(serve, tmp_path, format_number):
    source = Path(__file__).parents[1] / "storage" / "formats" / str(format_number)
    api = serve(data_dir=shutil.copytree(source, tmp_path / "data")).api
    rows = api.rows("houses")
    content = api.get("/v1/datasets/houses/download").content
    assert api.rows(api.upload(content, extends="houses")) == rows * 2


def test_joined_files_keep_their_source_text(api):
    model = api.fit(api.upload("g,y\n" + "north,1\nNorth,2\n" * 2, types="g:category"), "y ~ g")
    levels = [*["North"] * 4, "north", *["North"] * 6]
    dataset = api.upload("g,y\nNorth,0\n")
    for level in levels:  # Enough for eight files to be joined
        dataset = api.upload(f"g,y\n{level},0\n", extends=dataset)
    reply = api.post(f"/v1/models/{model['id']}/score", json={"dataset_id": dataset})
    predictions = [row["prediction"] for row in api.rows(body_of(reply, 201)["id"])]
    assert predictions == pytest.approx([*[2] * 5, 1, *[2] * 6])


def test_an_ordinary_extension_reads_no_earlier_row(tmp_path, monkeypatch):
    mixed_table(500).to_csv(tmp_path / "earlier.csv", index=False)
    mixed_table(50, 1).to_csv(tmp_path / "new.csv", index=False)
    table, _ = Table.from_file(tmp_path / "earlier.csv", ReadOptions(), Settings())
    monkeypatch.delattr(TableFile, "read")
    options = ReadOptions()
    extension = ingest_extension(table, tmp_path / "new.csv", tmp_path / "stored", options, options)
    assert extension.info.n_rows == 550
    assert not extension.replaces_earlier_files
