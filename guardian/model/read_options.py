"""The options that settle what a result file leaves ambiguous."""

from typing import Literal

from pydantic import Field

from guardian.model.record import Record

AssignableRole = Literal[
    "measurement", "parameter", "name", "metadata", "date", "commit", "branch", "machine"
]
DateOrder = Literal["day-first", "month-first"]
DecimalSeparator = Literal[".", ","]


class ReadOptions(Record):
    columns: dict[str, AssignableRole] = Field(
        {},
        description="The role of a table's column or a JSON key, by name, with `*` and `?` as "
        "wildcards. Later entries override.",
    )
    date_order: DateOrder | None = Field(None, description="How to read a date like 01/02/2025.")
    decimal_separator: DecimalSeparator | None = Field(
        None, description="How to read a number like 1,234."
    )
