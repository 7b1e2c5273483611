"""What a row reports, and the table that shows it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum


class Rule(Enum):
    """How a figure is held against its baseline. The value describes a target."""

    TIMES_AT_MOST = "at most {limit:g} x"
    TIMES_AT_LEAST = "at least {limit:g} x"
    TIMES_UNDER = "{limit:g} x under"
    ADDS_UNDER = "adds under {limit:g} {unit}"


@dataclass(frozen=True)
class Figure:
    """A measurement. With no `rule`, it only informs."""

    what: str
    value: float
    unit: str
    against: str = ""
    baseline: float | None = None
    rule: Rule | None = None
    limit: float = 0
    note: str = ""

    @property
    def comparison(self) -> float | None:
        """The ratio or the difference that the rule limits."""
        if self.baseline is None:
            return None
        if self.rule is Rule.ADDS_UNDER:
            return self.value - self.baseline
        over, under = self.value, self.baseline
        if self.rule is Rule.TIMES_UNDER:
            over, under = under, over
        # Noise can push an added time to zero or below, and such a ratio must not pass.
        return over / under if over > 0 and under > 0 else None

    @property
    def holds(self) -> bool | None:
        if self.rule is None:
            return None
        if self.comparison is None:
            return False
        if self.rule in (Rule.TIMES_AT_MOST, Rule.ADDS_UNDER):
            return self.comparison <= self.limit
        return self.comparison >= self.limit

    @property
    def target(self) -> str:
        return self.rule.value.format(limit=self.limit, unit=self.unit) if self.rule else ""

    def as_json(self) -> dict[str, object]:
        names = ("what", "value", "unit", "against", "baseline", "comparison", "target", "holds")
        return {name: getattr(self, name) for name in (*names, "note")}


def _number(value: float) -> str:
    whole_digits = math.floor(math.log10(max(abs(value), 1))) + 1
    return f"{value:.{max(0, 3 - whole_digits)}f}"


def _cells(row: str, figure: Figure) -> list[str]:
    baseline = comparison = ""
    if figure.baseline is not None:
        baseline = f"{figure.against} {_number(figure.baseline)}"
    if figure.comparison is not None:
        number = _number(figure.comparison)
        comparison = {
            Rule.ADDS_UNDER: f"adds {number}",
            Rule.TIMES_UNDER: f"{number} x under",
        }.get(figure.rule or Rule.TIMES_AT_MOST, f"{number} x")
    verdict = {True: "yes", False: "NO", None: ""}[figure.holds]
    value = f"{_number(figure.value)} {figure.unit}"
    return [row, figure.what, value, baseline, comparison, figure.target, verdict]


def table(rows: Mapping[str, Sequence[Figure]]) -> str:
    lines = [["Row", "What", "Figure", "Baseline", "Ratio", "Target", "Holds"]]
    lines += [_cells(row, figure) for row, figures in rows.items() for figure in figures]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    text = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    notes = [f"{row}: {one.note}" for row, figures in rows.items() for one in figures if one.note]
    return "\n".join([*text, "", *notes]).rstrip()
