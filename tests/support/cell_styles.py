"""Ways to write a column's cells, for tests that compare two ways of reading them."""

import csv
import io

CELL_FAMILIES = {
    "number": [
        ["1.5", "2.25", "30.5", "7"],
        ["1,5", "2,25", "30,5", "7"],
        ["1,500", "2,250", "7"],
        ["1.500", "2.250", "7"],
        ["1,234.5", "12,000", "3"],
        ["1", "2", "3", "4", "5", "0"],
        ["0"],
        ["-999", "-999", "3"],
        ["1000"],
        ["1kg", "2kg", "3.5kg", "0"],
        ["500g", "2lb"],
        ["12%", "15%"],
        ["$5", "$6.5", "7"],
        ["€5", "€8"],
        ["007", "010", "12"],
        ["123456789012345678", "5"],
        ["NA", "3", "4", "5"],
        ["oops", "3", "4", "5"],
    ],
    "datetime": [
        ["2024-01-31", "2024-02-03", "1900-01-01"],
        ["01/02/2024", "03/04/2024", "05/05/2024"],
        ["25/01/2024", "03/04/2024"],
        ["01/25/2024", "03/04/2024", "2024-02-03"],
        ["25/01/50", "26/01/75"],
        ["25/01/1940", "26/01/1945"],
        ["2024-01-31T09:00", "2024-02-03T23:30"],
        ["2024-01-31T09:00+01:00", "2024-02-03T23:30+01:00"],
        ["2024-01-31T09:00Z", "2024-02-03T23:30Z"],
        ["2024-07-31T09:00+02:00", "2024-02-03T23:30"],
        ["2008-09", "2009-10"],
    ],
    "text": [
        ["yes", "no"],
        ["Yes", "No", "None"],
        ["Yes", "No", "NA"],
        ["true", "false"],
        ["WAHR", "FALSCH"],
        ["1", "0"],
        ["y", "n"],
        ["North", "South", "unknown"],
        ["north", "NORTH", "south"],
        ["1.1", "1.10", "1.2", "beta", "rc", "dev"],
        ["1.10", "1.2"],
        ["5kg", "bulk", "loose", "box"],
        ["5kg"],
        ["NA"],
    ],
}


def draw_cells(random, family, row_count):
    """Return cells in one style of `family`, or sometimes all empty."""
    style = random.choice([*CELL_FAMILIES[family], [""]])
    return random.choices(style, k=row_count)


def write_csv(columns, delimiter=","):
    file = io.StringIO()
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(zip(*columns.values(), strict=True))
    return file.getvalue()
