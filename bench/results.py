"""The rows that benchmarks print, and their Markdown tables and SVG chart."""

from __future__ import annotations

import math
import operator
import statistics
from dataclasses import dataclass, field
from xml.sax.saxutils import escape

COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}


def figure(value: float) -> str:
    """Three significant digits, with no exponent."""
    digits = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{max(digits, 0)}f}"


@dataclass
class Series:
    unit: str
    values: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    @property
    def quartiles(self) -> tuple[float, float]:
        if len(self.values) < 2:
            return self.median, self.median
        low, _, high = statistics.quantiles(self.values, method="inclusive")
        return low, high


@dataclass
class Target:
    work: str
    a: str
    b: str
    limit: str

    def verdict(self, value: float) -> str:
        if self.limit == "-":
            return ""
        sign, bound = self.limit.split()[-2:]
        return "met" if COMPARISONS[sign](value, float(bound)) else "**missed**"


@dataclass
class Results:
    works: dict[str, dict[str, Series]] = field(default_factory=dict)
    targets: list[Target] = field(default_factory=list)
    skips: list[str] = field(default_factory=list)

    def read(self, text: str) -> None:
        for line in filter(None, text.splitlines()):
            kind, *fields = line.split("\t")
            if kind == "sample" and len(fields) == 4:
                work, contender, value, unit = fields
                series = self.works.setdefault(work, {}).setdefault(contender, Series(unit))
                series.values.append(float(value))
            elif kind == "target" and len(fields) == 4:
                self.targets.append(Target(*fields))
            elif kind == "skip" and len(fields) == 2:
                self.skips.append(": ".join(fields))
            else:
                raise ValueError(f"expected a sample, target or skip line, not {line!r}")

    def measure(self, target: Target) -> float | None:
        """None if a contender did not run."""
        contenders = self.works.get(target.work, {})
        names = [name for name in (target.a, target.b) if name != "-"]
        if not all(name in contenders for name in names):
            return None
        a = contenders[target.a].values
        b = contenders[target.b].values if target.b != "-" else [1.0]
        if not all(b):
            return math.inf
        if target.limit.startswith("mean"):
            return statistics.fmean(a) / statistics.fmean(b)
        if len(a) == len(b):  # round by round, which cancels the machine's slow spells
            return statistics.median(x / y for x, y in zip(a, b, strict=True))
        return statistics.median(a) / statistics.median(b)

    def markdown(self) -> str:
        lines = ["| Work | Ratio | Measured | Target | Verdict |", "|---|---|--:|---|---|"]
        for target in self.targets:
            value = self.measure(target)
            ratio = target.a if target.b == "-" else f"{target.a} / {target.b}"
            shown = "" if value is None else figure(value) if math.isfinite(value) else "infinite"
            verdict = "not run" if value is None else target.verdict(value)
            lines.append(f"| {target.work} | {ratio} | {shown} | {target.limit} | {verdict} |")
        lines += [
            "",
            "| Work | Contender | Median | Middle half | Rounds |",
            "|---|---|--:|--:|--:|",
        ]
        for work, contenders in self.works.items():
            for index, (name, series) in enumerate(contenders.items()):
                low, high = series.quartiles
                lines.append(
                    f"| {'' if index else work} | {name} | {figure(series.median)} {series.unit} "
                    f"| {figure(low)} to {figure(high)} | {len(series.values)} |"
                )
        if self.skips:
            lines += ["", "Skipped:", "", *(f"- {skip}" for skip in self.skips)]
        return "\n".join(lines) + "\n"

    def svg(self) -> str:
        """A panel of bars for each work. Bars of one unit share a linear scale."""
        parts, y = [], 8
        for work, contenders in self.works.items():
            y += 24
            parts.append(f'<text x="12" y="{y - 6}" font-weight="bold">{escape(work)}</text>')
            for name, series in contenders.items():
                longest = max(s.quartiles[1] for s in contenders.values() if s.unit == series.unit)
                parts.append(bar(name, series, y, 380 / longest if longest > 0 else 0))
                y += 18
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 {y + 12}" width="800" '
            'font-family="sans-serif" font-size="12" fill="#1f2328">\n'
            '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(parts) + "\n</svg>\n"
        )


def bar(name: str, series: Series, y: int, scale: float) -> str:
    """The median, with a line across the middle half."""
    left = 250
    low, high = (left + scale * value for value in series.quartiles)
    label = escape(f"{figure(series.median)} {series.unit}")
    colour = "#0969da" if name.startswith("Stitch") else "#afb8c1"
    return (
        f'<text x="{left - 8}" y="{y + 11}" text-anchor="end">{escape(name)}</text>'
        f'<rect x="{left}" y="{y}" width="{max(scale * series.median, 1):.1f}" height="14" '
        f'fill="{colour}"/>'
        f'<path d="M{low:.1f} {y + 7}H{high:.1f}" stroke="#1f2328"/>'
        f'<text x="{high + 6:.1f}" y="{y + 11}">{label}</text>'
    )
