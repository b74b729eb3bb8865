"""What identification found, as it is stored and shown: a value and an interval for each parameter."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from offenv.core.arrays import Array
from offenv.core.parameters import FittedParameter
from offenv.grounding.box.identification.posterior import Posterior
from offenv.grounding.box.identification.space import LIKENESS
from offenv.grounding.box.identification.windows import DELAY
from offenv.storage.archive import stored

# Quantiles are stored at these, so that any confidence can be read off.
_NORMAL_SCORES = np.linspace(-4, 4, 33)
# A parameter is identified if its sd is under the first share of its prior's, and the part of it that only
# priors hold is under the second. Masses and gains that scale together fail the second test.
_NARROW, _HELD_BY_PRIORS = 0.5, 0.15
_TRADES_OFF = 0.7  # a posterior correlation, from which two parameters share half of their variance


@stored(
    "finding", "name", "unit", "group", "shared", "nominal", "value", "quantiles", "identified", "partners"
)
@dataclass(frozen=True, eq=False)
class Finding:
    """One parameter, or the mean of a group. See `FittedParameter` for the fields."""

    name: str
    unit: str
    group: str | None
    shared: bool
    nominal: float
    value: float
    quantiles: tuple[float, ...]
    identified: bool
    partners: tuple[str, ...]

    def at(self, confidence: float) -> FittedParameter:
        low, high = np.interp(
            ndtri([(1 - confidence) / 2, (1 + confidence) / 2]), _NORMAL_SCORES, self.quantiles
        )
        return FittedParameter(
            value=self.value,
            interval=(float(min(low, self.value)), float(max(high, self.value))),
            nominal=self.nominal,
            identified=self.identified,
            unit=self.unit,
            group=self.group,
            shared=self.shared,
            trades_off_with=self.partners,
        )


def findings_of(posterior: Posterior, all_split: Posterior | None, values: Array) -> tuple[Finding, ...]:
    """Describe each group, and then each of its parameters. `values` are what the simulator is given."""
    space, model, scales = posterior.space, posterior.model, posterior.space.scales
    basis, laplace = space.basis, np.linalg.inv(model.precision)
    offsets, low, high = model.point @ basis, posterior.low @ basis, posterior.high @ basis
    covariance = basis.T @ posterior.covariance @ basis
    held_by_priors = basis.T @ laplace @ space.prior_precision @ laplace @ basis
    groups = {name: members for name, members in scales.groups.items() if name != DELAY}

    def between(first: Array, second: Array, matrix: Array = covariance) -> float:
        return float(matrix[np.ix_(first, second)].mean())

    def pinned(members: Array, apart: float = 0.0) -> bool:
        prior = scales.prior_sd[members[0]] ** 2
        narrow = between(members, members) + apart < _NARROW**2 * prior
        return bool(narrow and between(members, members, held_by_priors) < _HELD_BY_PRIORS**2 * prior)

    def finding(name: str, members: Array, group: str | None, apart: float = 0.0) -> Finding:
        variance, prior = between(members, members), scales.prior_sd[members[0]] ** 2
        spread = np.clip(offsets + _NORMAL_SCORES[:, None] * np.sqrt(min(variance + apart, prior)), low, high)
        identified = pinned(members, apart)
        partners = [
            other if len(others) > 1 else scales.names[others[0]]
            for other, others in groups.items()
            if members[0] not in others
            and not pinned(others)
            and between(members, others) ** 2 > _TRADES_OFF**2 * variance * between(others, others)
        ]
        return Finding(
            name=name,
            unit=scales.parameters[members[0]].unit,
            group=group,
            shared=group is not None and group not in space.split,
            nominal=float(scales.nominal[members].mean()),
            value=float(values[members].mean()),
            quantiles=tuple(scales.values(spread)[:, members].mean(axis=1).tolist()),
            identified=identified,
            partners=() if identified else tuple(partners),
        )

    found = []
    for group, members in groups.items():
        summed_up = len(members) > 1 and group not in scales.names
        summed_up &= len({scales.parameters[at].unit for at in members}) == 1
        found += [finding(group, members, None)] if summed_up else []
        apart = np.zeros(len(members)) if group in space.split else _apart(group, posterior, all_split)
        found += [
            finding(scales.names[at], np.array([at]), group if summed_up else None, variance)
            for at, variance in zip(members, apart, strict=True)
        ]
    return tuple(found)


def _apart(group: str, posterior: Posterior, all_split: Posterior | None) -> Array:
    """Return the mean square by which each parameter of a shared group may yet differ from the rest."""
    scales = posterior.space.scales
    count = len(members := scales.groups[group])
    if all_split is None or group not in all_split.space.split:
        return (1 - LIKENESS) * scales.prior_sd[members] ** 2 * (1 - 1 / count)
    own, centring = all_split.space.group == group, np.eye(count) - 1 / count
    return np.diag(centring @ all_split.covariance[np.ix_(own, own)] @ centring)
