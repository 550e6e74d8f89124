from datetime import datetime
from math import inf

import pytest


def column_of(*cells, delimiter=","):
    return f"key{delimiter}v\n" + "".join(f'k{delimiter}"{cell}"\n' for cell in cells)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["760.", ".11019", "+1e-3", "-inf"], [760, 0.11019, 0.001, -inf]),
        (["0.1000000000000000055511151231257827", "5e-324"], [0.1, 5e-324]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["1,234", "1,200,000"], [1234, 1200000]),
        (["1,234", "12.5"], [1234, 12.5]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1.234", "1.234,5"], [1234, 1234.5]),
        (["1 234,5", "1\xa0000", "2\u202f000"], [1234.5, 1000, 2000]),
        (["1'234.5", "1’000"], [1234.5, 1000]),
        (["12,34,567", "1"], [1234567, 1]),
        (["$1,200.50", "-$3", "$-4", "($5)", "$ (6)"], [1200.5, -3, -4, -5, -6]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["7%", "0.7 %"], [0.07, 0.007]),
        (["−2", "(3)", "4-", "１２"], [-2, -3, -4, 12]),
        (["5 kg", "6.5kg", "0"], [5, 6.5, 0]),
        (["1248 CC", "998 CC"], [1248, 998]),
        (["23.4 kmpl", "19 kmpl"], [23.4, 19]),
        (["45,000 kms", "1,20,000 kms"], [45000, 120000]),
        (["2.5L", "3L"], [2.5, 3]),
        (["80 m²", "95 m²"], [80, 95]),
        (["7 sq ft", "9 sq ft"], [7, 9]),
        (["3 km/h", "4 km/h"], [3, 4]),
        (["1", "10", "100", "1000", "1000", "10000", "10000"], [1, 10, 100, 1e3, 1e3, 1e4, 1e4]),
        (["0", "0", "1950", "1951", "1952"], [0, 0, 1950, 1951, 1952]),
        (["1", "2", "3", "-999"], [1, 2, 3, -999]),
        (["1", "NA", "n/a", "None", "NULL", "#DIV/0!", "-", "NaN", ""], [1] + [None] * 8),
        (["007", "1.5"], [7, 1.5]),
    ],
)
def test_numbers(read_file, cells, values):
    upload = read_file(column_of(*cells))
    assert upload.cells["v"] == values
    assert upload.columns["v"].n_missing == values.count(None)


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-01-31", "2024/1/31", "31/01/2024", "1/31/24", "31.01.2024", "31-01-2024"),
        *("31 Jan 2024", "31-JAN-24", "January 31st, 2024", "31. Januar 2024", "31JAN2024"),
        *("Wed, 31 Jan 2024 00:00:00 GMT", "2024-01-31T01:00:00+01:00", "2024-01-31T00:00:00Z"),
        *("1/31/2024 12:00 AM", "30/01/2024 19:00:00-0500", "2024-01-31 00:00:00.000000000"),
        *("20240131T000000", "20240131T090000+0900", "20240131T0000Z"),
    ],
)
def test_dates(read_file, cell):
    assert read_file(column_of(cell)).cells["v"] == [datetime(2024, 1, 31)]
    assert read_file(column_of(cell, "NA")).cells["v"] == [datetime(2024, 1, 31), None]


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["TRUE", "false"], ("false", "true")),
        (["WAHR", "FALSCH"], ("false", "true")),
        (["Yes", "No"], ("No", "Yes")),
    ],
)
def test_booleans(read_file, cells, words):
    upload = read_file(column_of(*cells, "NA"))
    assert upload.cells["v"] == [True, False, None]
    assert (upload.columns["v"].false_word, upload.columns["v"].true_word) == words


@pytest.mark.parametrize(
    "cells",
    [
        ["Y", "N"],
        ["yes", "no", "maybe"],
        ["NA", "EU", "None"],
        ["None", "None"],
        ["020", "120"],
        ["1Story", "2Story"],
        ["1.2.10", "1.3.11"],
        ["10-19", "20-29"],
        ["May", "June"],
        ["1 year", "2 years", "monthly"] * 2,
        ["A3", "A4"],
        ["12A", "14A"],
        ["1Story", "1.5Fin", "2.5Unf", "SLvl"] * 2,
        ["10 Downing", "221 Baker", "4 Privet", "742 Evergreen"],
        ["2020 Q1", "2020 Q2"],
        ["2008-09", "2009-10", "2010-11"],
        ["1999-00", "2010-11", "2012-13"],
        ["Yes", "No", "None"],
        ["AA", "Aa", "aa", "aa"],
        ["AaBb", "AABB", "aabb"],
        ["mW", "MW", "kW", "MW"],
        ["mWh", "MWh"],
    ],
)
def test_categories(read_file, cells):
    upload = read_file(column_of(*cells))
    assert (upload.columns["v"].type, upload.cells["v"]) == ("category", cells)


@pytest.mark.parametrize(
    ("cells", "code", "words"),
    [
        (["1,234", "2,500"], "ambiguous_number", "decimal="),
        (["1.234", "2,500"], "ambiguous_number", "decimal="),
        (["1.5", "2,5"], "ambiguous_number", "'2,5' (row 1)"),
        (["02/01/2024", "03/01/2024"], "ambiguous_date", "date_order="),
        (["13/01/2024", "01/13/2024"], "ambiguous_date", "two ways"),
        (["1", "2", "oops"], "stray_text", "'oops' (row 2)"),
        (["2024-01-01", "2024-02-30"], "stray_text", "types=v:datetime"),
        (["$1", "€2"], "mixed_units", "'€2'"),
        (["12%", "0.5"], "mixed_units", "'12%'"),
        (["5", "6", "12 kg"], "mixed_units", "'12 kg'"),
        (["23.4 kmpl", "17.3 km/kg"], "mixed_units", "'17.3 km/kg'"),
        *(
            ([*"12345", code, code], "missing_code", f"na_values={code} ")
            for code in ("-200", "-999", "9999", "99", "999.9", "-32768")
        ),
        ([*"123", "98", "99", "99"], "missing_code", "na_values=99,98 "),
        ([*"2345", "700", "1479", "6", "-200", "-200"], "missing_code", "types=v:number"),
        (
            ["2024-01-01T09:00+01:00", "2024-07-01T09:00+02:00", "2024-08-01T09:00"],
            "ambiguous_date",
            "no zone",
        ),
    ],
)
def test_unresolved(read_file, cells, code, words):
    upload = read_file(column_of(*cells))
    assert (upload.columns["v"].type, upload.cells["v"], upload.codes) == (
        "unresolved",
        cells,
        [code],
    )
    assert words in upload.columns["v"].problem


def test_options_settle_two_readings(read_file):
    assert read_file(column_of("1,234"), decimal=",").cells["v"] == [1.234]
    assert read_file(column_of("1,234"), decimal=".").cells["v"] == [1234]
    assert read_file(column_of("02/01/2024"), date_order="mdy").cells["v"] == [datetime(2024, 2, 1)]
    assert read_file(column_of("1.5"), decimal=",").codes == ["stray_text"]
    assert read_file(column_of("1,234"), types="v:number").codes == ["ambiguous_number"]


def test_a_point_may_group_thousands_between_semicolons(read_file):
    assert read_file(column_of("1.234", delimiter=";")).codes == ["ambiguous_number"]
    assert read_file("a;b\n1.234;0.5\n").cells["a"] == [1.234]


def test_other_columns_settle_two_readings_with_a_warning(read_file):
    upload = read_file("a;b;c;d;n\n1.234;0,5;01/02/2024;25/02/2024;7\n")
    assert (upload.cells["a"], upload.cells["c"]) == ([1234], [datetime(2024, 2, 1)])
    assert upload.codes == ["decimal_assumed", "date_order_assumed"]
    assert (upload.columns["n"].decimal, upload.columns["c"].date_order) == (",", "dmy")


def test_forced_types(read_file, refusal):
    content = "a,b,c,d\n007,1,y,20240131\noops,2.0,0,20240201\n"
    upload = read_file(content, types="A:number,b:category,c:boolean,d:datetime")
    assert upload.cells == {
        "a": [7, None],
        "b": ["1", "2.0"],
        "c": [True, False],
        "d": [datetime(2024, 1, 31), datetime(2024, 2, 1)],
    }
    assert [(w["code"], w["rows"]) for w in upload.info.warnings] == [("cells_made_missing", [1])]
    assert refusal(content, types="b:datetime").code == "wrong_type"
    assert refusal(content, types="e:number").code == "unknown_column"


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["Rs1500", "Rs 20", "-Rs5", "7", "x9"], [1500, 20, -5, 7, None]),
        (["Rs.1,500.5/-", "Rs.20/-"], [1500.5, 20]),
        (["3 miles an hour", "4.5 miles an hour"], [3, 4.5]),
        (["A3", "A4"], [3, 4]),
        (["12A", "14A"], [12, 14]),
        (["1", "2", "abc3"], [1, 2, None]),
        (["5%", "10%"], [0.05, 0.1]),
    ],
)
def test_a_column_said_to_be_numbers_loses_the_text_that_it_shares(read_file, cells, values):
    assert read_file(column_of(*cells), types="v:number").cells["v"] == values


@pytest.mark.parametrize(
    ("cells", "years"),
    [
        (["07-10-1983", "09/19/55", "11/24/1979"], [1983, 1955, 1979]),
        (["19 Sep 75", "1 Jan 2061"], [2075, 2061]),
        (["09/19/55 10:30", "11/24/1890 11:00"], [1855, 1890]),
    ],
)
def test_a_short_year_is_near_the_other_dates(read_file, cells, years):
    assert [day.year for day in read_file(column_of(*cells)).cells["v"]] == years


def test_months_are_still_dates(read_file):
    assert read_file(column_of("2008-09", "2008-10")).cells["v"][0] == datetime(2008, 9, 1)


def test_a_time_without_a_zone_is_in_that_of_the_others(read_file):
    cells = read_file(column_of("2024-01-01T09:00+09:00", "2024-01-02T09:00")).cells["v"]
    assert cells == [datetime(2024, 1, 1), datetime(2024, 1, 2)]


def test_short_levels_merge_where_words_show_that_case_is_careless(read_file):
    cells = read_file(column_of("Yes", "Yes", "YES", "No", "No", "no", "Maybe")).cells["v"]
    assert cells == ["Yes"] * 3 + ["No"] * 3 + ["Maybe"]


def test_na_values(read_file):
    upload = read_file("a,b,c\nNA,-999.0,oops\nEU,1,2\nEU,-999,3\n", na_values="NA,-999,oops")
    assert upload.cells == {"a": [None, "EU", "EU"], "b": [None, 1, None], "c": [None, 2, 3]}
    assert upload.codes == []


def test_spellings_of_a_level_are_merged_unless_it_is_named_a_category(read_file):
    cells = ["north", "North", "North", "Ko\u0308ln"]
    upload = read_file(column_of(*cells))
    assert (upload.cells["v"], upload.codes) == (["North"] * 3 + ["Köln"], ["levels_merged"])
    assert read_file(column_of(*cells), types="v:category").cells["v"] == cells


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (column_of("NA", "EU"), "missing_as_level"),
        (column_of("North.", "North"), "similar_levels"),
        (column_of("02134", "10001"), "leading_zeros"),
        (column_of("5%"), "unit_removed"),
        (column_of("12345678901234567891"), "long_integers"),
        (column_of("0.5", "12345678901234567891"), "digits_lost"),
        (column_of("", ""), "empty_column"),
        (column_of("0.5", "low", "low"), "mixed_cells"),
        (column_of("Subtotal", "Peru"), "totals_kept"),
        (column_of("24/01/15"), "short_years"),
        ("order date\n45306\n", "date_serials"),
    ],
)
def test_warnings(read_file, content, code):
    assert read_file(content).codes == [code]


def test_roles(read_file):
    upload = read_file("n,id,zip,group,x\n1,a,01,u,1\n2,b,01,u,2\n3,c,02,v,4\n")
    assert [c.role for c in upload.info.columns] == ["counter", "identifier", None, None, None]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("early", "last", "kind", "first_value"),
    [
        ("1.5", "oops", "unresolved", "1.5"),
        ("15", "12 kg", "unresolved", "15"),
        ("09/19/55", "11/24/1979", "datetime", datetime(1955, 9, 19)),
        ("10001", "02134", "category", "10001"),
        ("1,234", "1,5", "number", 1.234),
        ("1.234", "1.234,5", "number", 1234),
        ("1,5", "1,25", "number", 1.5),
        ("1,5", "1.25", "unresolved", "1,5"),
        ("", "word", "category", None),
        ("NA", "2", "number", None),
        ("yes", "maybe", "category", "yes"),
        ("01/02/2024", "01/13/2024", "datetime", datetime(2024, 1, 2)),
    ],
)
def test_the_last_cell_counts_as_much_as_the_first(read_file, early, last, kind, first_value):
    upload = read_file(column_of(*[early] * 500, last))
    assert (upload.columns["v"].type, upload.cells["v"][0]) == (kind, first_value)
    assert upload.info.n_rows == 501
    assert kind != "unresolved" or "(row 500)" in upload.columns["v"].problem
