"""The residual stage: a learnt model of the mean of the real next observation less the simulated one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from offenv.grounding.box.data import FitData
from offenv.grounding.box.regression import Regression
from offenv.grounding.box.regression_fit import EXPLAINED, fit_regression
from offenv.grounding.box.stage import Prediction, Stage
from offenv.storage.archive import stored


@stored("residual", "regression")
@dataclass(frozen=True, eq=False)
class ResidualStage(Stage):
    """Each ensemble member has its own regression, which is bounded and fades away from the logs."""

    regression: Regression

    @classmethod
    def fit(cls, data: FitData) -> Self | None:
        steps, label = data.steps, "Learning the dynamics"
        regression, predicted = fit_regression(
            steps.inputs, steps.residual, steps.rows, data.budget, data.rng, label
        )
        steps.residual = steps.residual - predicted
        negligible = EXPLAINED * np.mean(steps.error**2, axis=0) + data.rounding**2
        steps.residual[:, np.mean(steps.residual**2, axis=0) <= negligible] = 0
        return None if regression is None else cls(regression)

    @property
    def cost(self) -> float:
        return 0.0 if self.regression.network is None else 2.0

    def describe(self) -> list[str]:
        return [f"a {'linear' if self.regression.network is None else 'nonlinear'} term in the dynamics"]

    def correct(self, state: None, prediction: Prediction) -> None:
        where = prediction.support, prediction.state_action
        prediction.add(self.regression.predict(prediction.inputs, prediction.members, *where))
