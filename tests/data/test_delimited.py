import pytest

CLEAN = {"city": ["Köln", "Oslo", "Köln"], "x": [1.5, 2.0, 4.25], "y": [10.0, 30.0, 20.0]}
TEXT = "city,x,y\nKöln,1.5,10\nOslo,2,30\nKöln,4.25,20\n"
ROWS = TEXT.partition("\n")[2]

SILENT_FORMS = {
    "plain": TEXT,
    "semicolons": TEXT.replace(",", ";"),
    "decimal commas": TEXT.replace(",", ";").replace(".", ","),
    "tabs": TEXT.replace(",", "\t"),
    "pipes": TEXT.replace(",", "|"),
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "doubled cr": TEXT.replace("\n", "\r\r\n"),
    "no last line end": TEXT.rstrip(),
    "end-of-file mark": TEXT + "\x1a",
    "bom": TEXT.encode("utf-8-sig"),
    "sep line": "sep=;\n" + TEXT.replace(",", ";"),
    "blank lines": "\n\n" + TEXT.replace("\n", "\n  \n") + "\n",
    "bare separators": TEXT.replace("10\n", "10\n,,\n") + ",,\n, ,\n",
    "trailing separators": TEXT.replace("\n", ",,\n"),
    "trailing separators in rows": "city,x,y\n" + ROWS.replace("\n", ",\n"),
    "trailing separator in header": "city,x,y,\n" + ROWS,
    "leading separators": "".join(f",{line}\n" for line in TEXT.splitlines()),
    "padding": TEXT.replace(",", " ,\xa0"),
    "quotes": '"' + TEXT.replace(",", '","').replace("\n", '"\n"')[:-1],
    "quotes after spaces": '"' + TEXT.replace(",", '", "').replace("\n", '"\n"')[:-1],
}
WARNED_FORMS = {
    "cp1252": (TEXT.encode("cp1252"), "encoding_assumed"),
    "utf-16": (TEXT.encode("utf-16"), "encoding_assumed"),
    "utf-16 without bom": (TEXT.encode("utf-16-be"), "encoding_assumed"),
    "spaces": (TEXT.replace(",", "  "), "delimiter_assumed"),
    "rule": ("city,x,y\n----,---,---\n" + ROWS, "units_row"),
    "details as wide as the table": ("Saved,2024-01-31,me\n\n" + TEXT, "rows_above_header"),
    "details without a gap": ("Report\nRegion:,North,all\n" + TEXT, "rows_above_header"),
    "title": ("Sales\n" + TEXT, "rows_above_header"),
    "padded title": ("Sales 2024,,\n,,\n" + TEXT, "rows_above_header"),
    "title with commas": ("A, b\nC, d\n" + TEXT.replace(",", ";"), "rows_above_header"),
    "comments": ("# by me\n# on Monday, at noon, here\n" + TEXT, "rows_above_header"),
    "export details": ("Exported:,2024-01-31\nBy:,me\n\n" + TEXT, "rows_above_header"),
    "group names": ("Place,Size,\n" + TEXT, "rows_above_header"),
    "repeated group names": ("Place,Size,Size\n" + TEXT, "rows_above_header"),
    "units": ("city,x,y\n,kg,m²\n" + ROWS, "units_row"),
    "units in words": ("city,x,y\nname,metres,people\n" + ROWS, "units_row"),
    "units as dashes": ("city,x,y\n,-,-\n" + ROWS, "units_row"),
    "spaces and a tab": (TEXT.replace(",", "   ").replace("   10", "\t10"), "delimiter_assumed"),
    "totals": (TEXT + "Total,7.75,60\n", "totals_row"),
    "totals after a gap": (TEXT + ",,\nGrand Total:,,60\n,,\n", "totals_row"),
    "totals by name": (TEXT + "Total sales,7.75,60\n", "totals_row"),
    "source note": (TEXT + "\nSource: our books\n", "footer_row"),
    "row count": (TEXT + "(3 rows),,\n", "footer_row"),
}


@pytest.mark.parametrize("form", SILENT_FORMS)
def test_form_reads_as_the_clean_file(read_file, form):
    upload = read_file(SILENT_FORMS[form])
    assert (upload.cells, upload.codes) == (CLEAN, [])


@pytest.mark.parametrize("form", WARNED_FORMS)
def test_form_reads_as_the_clean_file_with_a_warning(read_file, form):
    content, code = WARNED_FORMS[form]
    upload = read_file(content)
    assert (upload.cells, upload.codes) == (CLEAN, [code])


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (",x,y\n0,5,6\n1,7,8\n", "index"),
        ('"","x","y"\n"1",5,6\n"2",7,8\n', "index"),
        ('"x" "y"\n"Fiat 128" 5 6\n"Volvo" 7 8\n', "index"),
        ("x\ty\n1\t5\t6\n2\t7\t8\n", "index"),
        ("Unnamed: 0,x,y\n0,5,6\n1,7,8\n", "Unnamed: 0"),
    ],
)
def test_index_column_is_kept_and_marked(read_file, content, name):
    upload = read_file(content)
    assert [(c.name, c.role) for c in upload.info.columns] == [
        (name, "index"),
        ("x", None),
        ("y", None),
    ]
    assert upload.cells["y"] == [6, 8]


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        ("x,y\n1,2\n3,4,5\n6,7,8\n9,1,2\n", "ragged_row", "line 3"),
        ("x,y\n1,5,2\n2,5,3\n", "ragged_row", "line 2"),
        ("a,x,y\n1,2,3\n#2 again,4\n5,6,7\n", "ragged_row", "line 3"),
        ("x,y\n1,2\n3", "ragged_row", "line 3"),
        ("x,y\n1,2\nNote: two\n3,4\n", "ragged_row", "line 3"),
        ("x,y,\n" + "1,2,\n" * 99 + "1,2,3\n", "ragged_row", "Column 3"),
        ('x,y\n1,"a\n2,b\n3,c\n', "bad_quoting", "Line 2"),
        ("x,y\n" + "1,a\n" * 99 + '1,"a\n2,b\n3,"c\n4,d\n', "bad_quoting", "Line 101"),
        ('"x,y"\n"1,2"\n', "bad_quoting", "one quoted cell"),
        ("x,y,x\n1,2,3\n", "duplicate_column", "'x'"),
        ("1.5,2\n3,4\n", "no_header", "header_row=0"),
        ("Oslo,2\nRome,4\n", "no_header", "header_row=0"),
        ("x,y\n", "empty_table", "empty"),
        ("\n \n", "empty_table", "empty"),
        ("", "empty_table", "empty"),
        (b"\x1f\x8b\x08\x00", "damaged_file", "cut short"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "unsupported_format", "xls"),
    ],
)
def test_refusal_names_the_cause(refusal, content, code, words):
    error = refusal(content)
    assert (error.status, error.code) == (422, code)
    assert words in error.detail


def test_wrong_encoding_names_the_option(read_file, refusal):
    content = "город,x\nМосква,1\n".encode("cp1251")
    assert "encoding option" in refusal(content, encoding="utf-8").detail
    assert read_file(content, encoding="cp1251").cells == {"город": ["Москва"], "x": [1]}


def test_header_row(read_file, refusal):
    assert read_file("1,2\n3,4\n", header_row=0).cells == {"column_1": [1, 3], "column_2": [2, 4]}
    assert read_file("a,b\n\nx,y\n3,4\n", header_row=3).cells == {"x": [3], "y": [4]}
    assert read_file("5,7\n3,4\n", header_row=1).cells == {"5": [3], "7": [4]}
    assert refusal("x\n1\n", header_row=9).code == "bad_header_row"


CARS = """18.0   8   307.0      3504.\t"chevrolet chevelle malibu"
15.0   8   350.0      ?\t"buick skylark, 320"
"""
CITE = "# Please cite us, thanks.\n"


@pytest.mark.parametrize("above", ["", CITE, CITE + "#\n# More, more, more\n"])
def test_spaces_and_tabs_together(read_file, refusal, above):
    names = ["chevrolet chevelle malibu", "buick skylark, 320"]
    expected = [[18, 15], [8, 8], [307, 350], [3504, None], names]
    assert list(read_file(above + CARS, header_row=0).cells.values()) == expected
    assert refusal(above + CARS).code == "no_header"
    for header in ("mpg cyl disp wt name\n", "# mpg cyl disp wt name\n"):
        cells = read_file(above + header + CARS).cells
        assert cells == dict(zip(["mpg", "cyl", "disp", "wt", "name"], expected, strict=True))


@pytest.mark.parametrize("above", ["", CITE])
def test_a_spaced_table_of_words(read_file, above):
    cells = read_file(above + "name state\nAnn WA\nBob OR\n").cells
    assert cells == {"name": ["Ann", "Bob"], "state": ["WA", "OR"]}


def test_a_comment_as_wide_as_the_table_is_no_header(read_file, refusal):
    assert refusal(CITE + "1 2 3 4\n5 6 7 8\n").code == "no_header"
    assert read_file(CITE + "1 2 3 4\n5 6 7 8\n", header_row=0).cells["column_4"] == [4, 8]


@pytest.mark.parametrize("n_rows", [1, 5])
def test_qualtrics_labels_are_skipped(read_file, n_rows):
    header = "StartDate,Progress,Q1\nStart Date,Progress,How do you feel?\n"
    header += ",".join(f'"{{""ImportId"":""{name}""}}"' for name in ("start", "progress", "QID1"))
    upload = read_file(header + "\n" + "2024-01-31 10:00:00,100,Fine\n" * n_rows)
    assert (upload.cells["Progress"], upload.codes) == ([100] * n_rows, ["units_row"] * 2)


def test_years_may_be_names(read_file):
    upload = read_file("land,2022,2023\nPeru,1.5,2\nChad,3,4\n")
    assert (list(upload.cells), upload.codes) == (["land", "2022", "2023"], ["numeric_header"])


@pytest.mark.parametrize(
    ("content", "cells"),
    [
        ("x\n1,5\n2,5\n", {"x": [1.5, 2.5]}),
        ("Sale Price\n1 200\n3 400\n", {"Sale Price": [1200, 3400]}),
        ("x y\n1 2\n3 4\n", {"x": [1, 3], "y": [2, 4]}),
        ("x y\n18.0 307.5\n3.5 400.5\n", {"x": [18, 3.5], "y": [307.5, 400.5]}),
        ("a,b\n10 20,x\n30 40,y\n", {"a": ["10 20", "30 40"], "b": ["x", "y"]}),
        ("land,2019 sales,1st\nPeru,1,2\n", {"land": ["Peru"], "2019 sales": [1], "1st": [2]}),
        ("id,tags\n1,a;b\n2,c;d\n", {"id": [1, 2], "tags": ["a;b", "c;d"]}),
        ("a, m;b, s\n1,5;2,5\n", {"a, m": [1.5], "b, s": [2.5]}),
        ("a,b\nx,y\nu,v\n", {"a": ["x", "u"], "b": ["y", "v"]}),
        ("a,b\nx,\nu,v\n", {"a": ["x", "u"], "b": [None, "v"]}),
        ("a,b\nx,1\nNew York,\n", {"a": ["x", "New York"], "b": [1, None]}),
        ("a,b\nx,NA\nu,1\nv,2\n", {"a": ["x", "u", "v"], "b": [None, 1, 2]}),
        ("a,,b\n1,2,3\n", {"a": [1], "column_2": [2], "b": [3]}),
        ('a,b\n5" pipe,1\n"two\nlines",2\n', {"a": ['5" pipe', "two\nlines"], "b": [1, 2]}),
        ("[id],x\n1,2\n", {"[id]": [1], "x": [2]}),
        ("PAR1,x\n1,2\n", {"PAR1": [1], "x": [2]}),
        ("a,b\nTotal,1\nMen,2\nTotal,3\n", {"a": ["Total", "Men", "Total"], "b": [1, 2, 3]}),
        ("a,b\nGood,1\nPoor,5\nAverage,3\n", {"a": ["Good", "Poor", "Average"], "b": [1, 5, 3]}),
    ],
)
def test_lookalikes_are_not_misread(read_file, content, cells):
    assert read_file(content).cells == cells


def test_unlabelled_totals_are_known_by_their_sums(read_file):
    rows = "a,x\np,1\nq,2\nr,3\ns,4\n"
    assert read_file(rows + ",10\n").codes == ["totals_row"]
    complete = read_file("x,y\n1,2\n2,4\n3,6\n4,8\n10,20\n")
    assert (complete.info.n_rows, complete.codes) == (5, ["totals_kept"])
    assert read_file(rows + ",11\n").info.n_rows == 5


@pytest.mark.usefixtures("small_blocks")
def test_irregular_rows_may_straddle_blocks(read_file, refusal):
    notes = [f"line\n{i}, on" if i % 70 == 0 else "plain" for i in range(600)]
    text = "x,note\n" + "".join(f'{i},"{note}"\n' for i, note in enumerate(notes))
    upload = read_file(text + "Source: us\n" + ",\n" * 600)
    assert upload.cells == {"x": list(range(600)), "note": notes}
    assert upload.codes == ["footer_row"]
    assert f"line {text.count(chr(10)) + 1} " in refusal(text + "1,2,3\n").detail
