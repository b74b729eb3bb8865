"""Results in words. The terminal, the notebook and the report all say the same things."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from offenv.core.words import counted, decimals_for

if TYPE_CHECKING:
    from offenv.core.results import Estimate

Table = Sequence[Sequence[str]]

HEADLINES = {
    "supported": "supported",
    "weak": "weak: treat this estimate with care",
    "unsupported": "unsupported: these logs cannot tell",
}
_WIDTH = 88


def interval_label(confidence: float) -> str:
    return f"{confidence * 100:.4g}% interval"


def figures(estimate: "Estimate", truth: float | None = None) -> Table:
    """Rows of a label, a number and a remark, the answer first."""
    (low, high), own = estimate.interval, estimate.own_returns
    number = f"{{:.{decimals_for(estimate.value, low, high)}f}}".format
    interval = f"{interval_label(estimate.confidence)} {number(low)} to {number(high)}"
    rows = [("Real return", number(estimate.value), interval)]
    if truth is not None:
        rows.append(("Truth", number(truth), "which offenv did not see"))
    if own:
        rows.append(("Its real runs", number(sum(own) / len(own)), f"mean of {counted(len(own), 'episode')}"))
    rows.append(("Simulator alone", number(estimate.sim_value), ""))
    rows.append(
        ("The logs' own", number(estimate.logs_value), f"mean of {counted(estimate.episodes, 'episode')}")
    )
    return rows


def single_episodes(estimate: "Estimate") -> str | None:
    """Left out when the logs cannot tell: a chance of failure must not be read off a guess."""
    quantiles, tail, chance = estimate.quantiles, estimate.lower_tail_mean, estimate.termination_probability
    if quantiles is None or tail is None or estimate.verdict == "unsupported":
        return None
    number = f"{{:.{decimals_for(*quantiles.values(), tail)}f}}".format
    ending = f" {chance:.1%} terminate." if chance else ""
    return (
        f"Nine single episodes in ten return {number(quantiles[0.05])} to {number(quantiles[0.95])}, and the "
        f"worst tenth average {number(tail)}.{ending}"
    )


def describe(estimate: "Estimate", truth: float | None = None) -> str:
    rows = figures(estimate, truth)
    width = max(len(number) for _, number, _ in rows)
    lines = [f"{label:<17}{number:>{width}}   {remark}".rstrip() for label, number, remark in rows]
    lines += ["", f"Verdict ({estimate.method}): {HEADLINES[estimate.verdict]}", *bullets(estimate.reasons)]
    if single := single_episodes(estimate):
        lines += ["", paragraph(single)]
    if estimate.log_next and estimate.verdict != "supported":
        lines += ["", "Log next:", *bullets(map(str, estimate.log_next))]
    return "\n".join(lines)


def aligned(table: Table, sides: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "   ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)
        ).rstrip()
        for row in table
    ]


def paragraph(sentences: str) -> str:
    return textwrap.fill(sentences, _WIDTH)


def bullets(sentences: Iterable[str]) -> list[str]:
    return [
        textwrap.fill(text, _WIDTH, initial_indent="  - ", subsequent_indent="    ") for text in sentences
    ]
