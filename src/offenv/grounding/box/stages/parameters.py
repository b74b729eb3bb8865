"""The parameter stage: system identification of the simulator's own physical parameters."""

from dataclasses import dataclass
from typing import Self

from offenv.core.arrays import Array
from offenv.core.words import listed
from offenv.grounding.box.data import FitData
from offenv.grounding.box.identification.findings import Finding
from offenv.grounding.box.identification.identify import identify
from offenv.grounding.box.stage import Stage
from offenv.grounding.corrected import FixedParameters
from offenv.storage.archive import stored

_NAMED = 3  # parameters in the description; the table has them all


@stored("parameters", "names", "values", "draws", "findings")
@dataclass(frozen=True, eq=False)
class ParameterStage(Stage):
    """Each ensemble member resets the simulator with its own draw of the parameters.

    Later stages are fitted to what the best `values` leave. If those are no clear gain on the nominal ones,
    the stage changes nothing, and is kept for its `findings`.
    """

    names: tuple[str, ...]
    values: Array
    draws: Array | None  # (members, parameters)
    findings: tuple[Finding, ...]

    @classmethod
    def fit(cls, data: FitData) -> Self | None:
        if not (names := tuple(data.base.free_parameters)):
            return None
        found = identify(data, data.rng.spawn(1)[0])
        if found.draws is not None:
            data.use(FixedParameters(data.sim, dict(zip(names, found.values.tolist(), strict=True))))
            # Refitting without each controller would cost as much again, and so few numbers hardly overfit.
            data.validators[cls] = cls(names, found.values, found.values + 0 * found.draws, ())
        return cls(names, found.values, found.draws, found.findings)

    @property
    def changes(self) -> tuple[str, ...]:
        return () if self.draws is None else ("parameters",)

    def describe(self) -> list[str]:
        if self.draws is None:
            return []
        # The clearest first: those that moved by the most times their interval's width.
        fitted = {each.name: each.at(0.9) for each in self.findings if each.group is None}
        moved = {
            name: abs(each.value - each.nominal) / max(each.interval[1] - each.interval[0], 1e-300)
            for name, each in fitted.items()
            if not each.interval[0] <= each.nominal <= each.interval[1]
        }
        names = sorted(moved, key=lambda name: -moved[name])
        named = [*names[:_NAMED], *(["others"] if len(names) > _NAMED else [])]
        return [f"fitted parameters ({listed(named)})" if named else "fitted parameters"]

    def parameters(self, members: Array) -> dict[str, Array]:
        return {} if self.draws is None else dict(zip(self.names, self.draws[members].T, strict=True))
