"""What offenv found out along the way, as data."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Severity = Literal["note", "warning", "fatal"]
Verdict = Literal["supported", "weak", "unsupported"]


@dataclass(frozen=True)
class Diagnostic:
    """One finding about an estimate or the logs. docs/trust.md lists the codes.

    Attributes:
        code: Names the kind of finding, and stays the same from release to release.
        message: Says it in plain sentences. The wording may change.
        severity: A "warning" makes the verdict "weak", and a "fatal" one makes it "unsupported".
        episodes: The logged episodes that it concerns, counted from 0; empty if it is not about some only.
        columns: Likewise, the names of the logs' columns.
    """

    code: str
    message: str
    severity: Severity = "warning"
    episodes: tuple[int, ...] = ()
    columns: tuple[str, ...] = ()


def verdict_of(diagnostics: Iterable[Diagnostic]) -> Verdict:
    """Return the verdict that the most severe of the diagnostics calls for."""
    severities = {each.severity for each in diagnostics}
    return "unsupported" if "fatal" in severities else "weak" if "warning" in severities else "supported"


def worst_first(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    """Sort the diagnostics by severity, and otherwise keep their order."""
    return tuple(sorted(diagnostics, key=lambda each: ("fatal", "warning", "note").index(each.severity)))
