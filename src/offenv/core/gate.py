"""How a gate's requirements turned out, as JSON and as text."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from offenv.core import text


@dataclass(frozen=True)
class GateCheck:
    """One requirement on one policy."""

    policy: str
    requirement: str
    passed: bool
    reason: str

    def __str__(self) -> str:
        return f"{'Passed' if self.passed else 'FAILED'}: {self.policy}, {self.requirement}. {self.reason}"


def headline(checks: Sequence[GateCheck]) -> str:
    failed = sum(not each.passed for each in checks)
    return f"The gate failed on {failed} of {len(checks)} requirements." if failed else "The gate passed."


def describe(checks: Sequence[GateCheck]) -> list[str]:
    return ["", headline(checks), *text.bullets(map(str, checks))] if checks else []


def to_dict(checks: Sequence[GateCheck]) -> dict[str, Any]:
    """Return what a gate adds to a result's JSON."""
    gate = {"passed": all(each.passed for each in checks), "checks": [asdict(each) for each in checks]}
    return {"gate": gate} if checks else {}


def from_dict(stored: Mapping[str, Any]) -> list[GateCheck]:
    return [GateCheck(**each) for each in stored["gate"]["checks"]] if "gate" in stored else []
