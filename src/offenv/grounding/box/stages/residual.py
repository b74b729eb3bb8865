"""The residual stage: a learnt model of the mean of the real next observation less the simulated one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from offenv.grounding.box.data import FitData
from offenv.grounding.box.regression import Regression
from offenv.grounding.box.regression_fit import EXPLAINED, fit_regression
from offenv.grounding.box.stage import Prediction, Stage
from offenv.grounding.box.validation import best_over_many_steps
from offenv.storage.archive import stored

_SHARES = (1.0, 0.5)  # of the regression, that are tried over many steps


@stored("residual", "regression")
@dataclass(frozen=True, eq=False)
class ResidualStage(Stage):
    """Each ensemble member has its own regression, which is bounded and fades away from the logs."""

    regression: Regression

    @classmethod
    def fit(cls, data: FitData) -> Self | None:
        steps, label = data.steps, "Learning the dynamics"
        fit = fit_regression(steps.inputs, steps.residual, steps.rows, data.budget, data.rng, label)
        share, stage = 1.0, None
        if fit.regression is not None:
            versions = [cls(fit.validator.scaled(each)) for each in _SHARES]
            kept, rival = best_over_many_steps(data, versions, steps.rows.split.validator_folds[1])
            share = 0.0 if kept is None else _SHARES[kept]
            if kept is not None:
                stage, data.validators[cls] = cls(fit.regression.scaled(share)), versions[kept]
            if rival is not None:
                data.rivals[cls] = cls(fit.regression.scaled(_SHARES[rival]))
        steps.residual = steps.residual - share * fit.cross_fitted
        negligible = EXPLAINED * np.mean(steps.error**2, axis=0) + data.rounding**2
        steps.residual[:, np.mean(steps.residual**2, axis=0) <= negligible] = 0
        return stage

    @property
    def learnt(self) -> bool:
        return True

    @property
    def cost(self) -> float:
        return 0.0 if self.regression.network is None else 2.0

    def describe(self) -> list[str]:
        return [f"a {'linear' if self.regression.network is None else 'nonlinear'} term in the dynamics"]

    def correct(self, state: None, prediction: Prediction) -> None:
        prediction.add(self.regression.predict(prediction.inputs, prediction.members, prediction.nearness))
