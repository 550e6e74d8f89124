"""Resolution of the decimal mark and date order for ambiguous cells: 1,234 and 02/01/2024."""

from collections.abc import Sequence

from app.data.options import ReadOptions
from app.data.schema import DateOrder, DecimalMark
from app.data.type_inference.column_statistics import ColumnStatistics, find_unanimous_format


class Conventions:
    """The formats that the read options and the table as a whole imply.

    `decimal` and `date_order` are inferred from the columns in which every cell parses.
    """

    def __init__(self, table_statistics: Sequence[ColumnStatistics], options: ReadOptions) -> None:
        self.options = options
        self.decimal = find_unanimous_format(
            statistics.numbers
            for statistics in table_statistics
            if statistics.numbers.n_read == statistics.n_filled
        )
        self.date_order = find_unanimous_format(
            statistics.dates
            for statistics in table_statistics
            if statistics.dates.n_read == statistics.n_filled
        )

    def resolve_decimal(
        self, statistics: ColumnStatistics, training_decimal: DecimalMark | None = None
    ) -> DecimalMark | None:
        """Resolve a column's decimal mark, or return None if it is undetermined.

        `training_decimal` is the column's decimal mark in a model's training data.
        """
        if self.options.decimal:
            return self.options.decimal
        if statistics.numbers.only:
            return find_unanimous_format([statistics.numbers])
        if statistics.numbers.disputed is None:
            return "."  # Either mark gives the same values.
        if self.decimal or statistics.has_commas:
            return self.decimal or training_decimal
        # 1.234 has a decimal point, except in semicolon-delimited files, where commas are usual.
        if statistics.delimiter == ",":
            return "."
        if training_decimal:
            return training_decimal
        return None if statistics.delimiter == ";" else "."

    def resolve_date_order(
        self, statistics: ColumnStatistics, training_order: DateOrder | None = None
    ) -> DateOrder | None:
        """Resolve a column's date order, or return None if it is undetermined or irrelevant.

        `training_order` is the order in a model's training data. No later cell overrides it.
        """
        if self.options.date_order:
            return self.options.date_order
        if training_order:
            return training_order
        if statistics.dates.only:
            return find_unanimous_format([statistics.dates])
        return self.date_order if statistics.dates.disputed else None
