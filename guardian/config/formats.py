"""The `[formats]` section: how result files are read."""

from collections.abc import Callable, Iterable, Sequence
from typing import Self

from guardian.model.errors import GuardianError
from guardian.model.read_options import ReadOptions


class FormatsConfig(ReadOptions):
    def apply_overrides(
        self,
        columns: Sequence[str] | None = None,
        date_order: str | None = None,
        decimal_separator: str | None = None,
    ) -> Self:
        """Return a copy with command-line options applied. Each of `columns` is `NAME=ROLE`."""
        roles: dict[str, str] = {**self.columns}
        for assignment in columns or ():
            name, separator, role = assignment.rpartition("=")
            if not separator:
                raise GuardianError(
                    f"--column {assignment} has no role. Write it as --column {assignment}=ROLE."
                )
            roles.pop(name, None)  # later entries override, so the order matters
            roles[name] = role
        return self.with_options(
            columns=roles or None, date_order=date_order, decimal_separator=decimal_separator
        )

    def require_metrics(self, metric_names: Iterable[str]) -> Self:
        """Return a copy under which JSON keys with exactly these names are measurements.

        A metric that a policy or a goal names must be read, even if it looks like a maximum.
        """
        exact_names = (name for name in metric_names if not {"*", "?"} & set(name))
        roles = dict.fromkeys(exact_names, "measurement") | self.columns
        return self.with_options(columns=roles or None)

    def to_arguments(self, is_used: Callable[[str], bool]) -> list[str]:
        """Return the command-line options that reproduce this section.

        Column patterns for which `is_used` is false are omitted, since `--column` refuses them.
        """
        arguments = []
        for name, role in self.columns.items():
            arguments += ["--column", f"{name}={role}"] if is_used(name) else []
        if self.date_order:
            arguments += ["--date-order", self.date_order]
        if self.decimal_separator:
            arguments += ["--decimal-separator", self.decimal_separator]
        return arguments
