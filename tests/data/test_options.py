import pytest
from pydantic import ValidationError

from app.data.names import build_unknown_column_error, format_number_label, match_name
from app.data.options import ReadOptions


@pytest.mark.parametrize(
    "options",
    [
        *({"delimiter": value} for value in ("", "ab", '"', "\n", "§")),
        *({"encoding": value} for value in ("", "klingon", "base64", "a\0")),
        *({"types": value} for value in ("x", "x:integer", "x:number,y", ":number")),
        {"header_row": -1},
        {"decimal": ";"},
        {"colour": "red"},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValidationError):
        ReadOptions(**options)


def test_names_in_types_may_hold_commas_and_colons():
    options = ReadOptions(types="size, m:number, a:b:category")
    assert options.column_types == {"size, m": "number", "a:b": "category"}


def test_a_name_matches_only_where_one_fits():
    assert match_name(" GRO\u0308SSE", ["größe", "x"]) == "größe"
    assert match_name("ab", ["ab", "AB"]) == "ab"
    assert match_name("Ab", ["ab", "AB"]) is None


def test_an_unknown_column_suggests_the_nearest():
    assert "'Sale Price'" in build_unknown_column_error("saleprice", ["Sale Price", "Area"]).detail


def test_number_labels():
    assert [format_number_label(v) for v in (3.0, -0.0, 2.5, 1e22)] == ["3", "0", "2.5", "1e+22"]
