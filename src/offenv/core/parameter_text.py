"""Fitted parameters, and their parts of the gap in return, as a table and sentences."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from offenv.core import notebook, text
from offenv.core.parameters import Contribution, FittedParameter
from offenv.core.words import listed

_NAMED_PARTS = 3  # in one policy's sentence


class Findings(NamedTuple):
    """A table, and the sentences that go under it. Both are empty if there is nothing to show."""

    table: text.Table
    sides: str
    notes: list[str]

    def lines(self) -> list[str]:
        """For the terminal, after a blank line."""
        return (
            ["", *text.aligned(self.table, self.sides), *map(text.paragraph, self.notes)]
            if self.table
            else []
        )

    def html(self) -> str:
        """For a notebook."""
        if not self.table:
            return ""
        return notebook.table_html(self.table, self.sides) + "".join(map(notebook.paragraph_html, self.notes))


def findings(
    parameters: Mapping[str, FittedParameter], confidence: float, parts: Sequence[Contribution] = ()
) -> Findings:
    """List each group, and its members if they were fitted apart. `parts` adds a column for the gap."""
    # By group, since a tool that rewrites JSON may have sorted the names.
    shown = {
        name: each
        for top in parameters
        if parameters[top].group is None
        for name, each in [(top, parameters[top]), *parameters.items()]
        if name == top or (each.group == top and not each.shared)
    }
    if not shown:
        return Findings([], "", [])
    rows = [["Parameter", "Nominal", "Fitted", text.interval_label(confidence), "Unit"]]
    rows += [[_label(name, each), *_numbers(each), each.unit] for name, each in shown.items()]
    notes = _about_the_fit(shown)
    if not parts:
        return Findings(rows, "<>>><", notes)

    amounts = _amounts(parts)
    for row, name in zip(rows, [None, *shown], strict=True):
        row.append("Gap in return" if name is None else amounts.get((name,), ""))
    rows += [
        [_called(each), *[""] * 4, amounts[each.parameters]] for each in parts if len(each.parameters) != 1
    ]
    notes.append(
        "The last column adds up to the predicted return less the simulator's, and ± is rollout noise."
    )
    return Findings(rows, "<>>><>", notes)


def gap_table(parts: Sequence[Contribution]) -> text.Table:
    """One policy's parts, the largest first."""
    amounts, ordered = (
        _amounts(parts),
        sorted(parts, key=lambda each: (not each.parameters, -abs(each.value))),
    )
    return [
        ("From", "Gap in return"),
        *((_called(each), amounts[each.parameters]) for each in ordered),
    ]


def gap_sentence(parts: Sequence[Contribution]) -> str:
    """Name one policy's largest parts, of those that stand out from their noise."""
    amounts, gap = _amounts(parts), sum(each.value for each in parts)
    places = _places(max(abs(each.value) for each in parts), 3)
    clear = [each for each in parts if abs(each.value) > max(each.half_width, 10.0**-places)]
    clear = sorted(clear, key=lambda each: -abs(each.value))[:_NAMED_PARTS]
    named = [f"{amounts[each.parameters]} from {_called(each)}" for each in clear]
    return (
        f"{_fixed(gap, places, '+')}, with {listed(named or ['no part that stands out from rollout noise'])}."
    )


def _label(name: str, parameter: FittedParameter) -> str:
    label = name if parameter.group is None else f"  {name.removeprefix(parameter.group)}"
    return label if parameter.identified else f"{label} *"


def _numbers(parameter: FittedParameter) -> tuple[str, str, str]:
    """Round so that the interval's width has about two figures, and no number has over five."""
    (low, high), size = parameter.interval, max(map(abs, (*parameter.interval, parameter.nominal)))
    places = min(_places((high - low) / 2, 2) if high > low else math.inf, _places(size, 5))
    value, low, high = (_fixed(each, int(places)) for each in (parameter.value, low, high))
    nominal = f"{parameter.nominal:.4g}"
    return nominal, nominal if parameter.value == parameter.nominal else value, f"{low} to {high}"


def _about_the_fit(shown: Mapping[str, FittedParameter]) -> list[str]:
    notes = []
    if all(each.value == each.nominal for each in shown.values()):
        notes.append(
            "The logs gave no clear reason to change any parameter, so each keeps its nominal value."
        )
    if not all(each.identified for each in shown.values()):
        trades, told = [], set()
        for name, each in shown.items():
            own = each.group or name
            if others := [other for other in each.trades_off_with if frozenset((own, other)) not in told]:
                trades.append(f" {name} trades off with {listed(others)}.")
                told |= {frozenset((own, other)) for other in others}
        notes.append(f"* not identified: the logs do not pin it down.{''.join(trades)}")
    return notes


def _called(part: Contribution) -> str:
    names = part.parameters or ("other corrections",)
    return listed(names) if len(names) < 3 else f"{names[0]} and {len(names) - 1} more"


def _amounts(parts: Sequence[Contribution]) -> dict[tuple[str, ...], str]:
    """Round each to its noise, and to no finer than three figures of the largest."""
    finest, amounts = _places(max(abs(each.value) for each in parts), 3), {}
    for each in parts:
        # Noise that begins with a 1 or a 2 keeps a second figure.
        places = min(_places(each.half_width / 3, 1), finest) if each.half_width else finest
        noise = math.ceil(round(each.half_width * 10.0**places, 6)) / 10.0**places
        amounts[each.parameters] = f"{_fixed(each.value, places, '+')} ± {_fixed(noise, places)}"
    return amounts


def _places(size: float, figures: int) -> int:
    """Return the decimal places that show a number of this size to so many figures. They may be negative."""
    return figures - 1 - math.floor(math.log10(size)) if size > 1e-300 else 0


def _fixed(value: float, places: int, sign: str = "") -> str:
    if not (value := round(value, places)):
        return "0"
    if places > 7 or abs(value) >= 1e7:
        return f"{value:{sign}.{max(places + math.floor(math.log10(abs(value))), 0)}e}"
    return f"{value:{sign}.{max(places, 0)}f}"
