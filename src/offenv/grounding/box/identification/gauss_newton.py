"""Damped Gauss-Newton on the prediction errors, with derivatives that stand up to contacts."""

import copy

import numpy as np

from offenv.core.arrays import Array
from offenv.grounding.box.identification.quadratic import Quadratic
from offenv.grounding.box.identification.space import Space
from offenv.grounding.box.identification.windows import Windows
from offenv.learning.significance import significant

# Of a parameter's range. Contacts make errors jump, which narrow differences would magnify.
_DIFFERENCE = 0.04
_HAIR = 1e-3  # of that difference
# A difference that moves the errors by this many times their size is narrowed: on precise logs it would reach
# far into the robust loss's tails, and understate the slope.
_TOO_WIDE, _MOST_NARROWINGS = 1.5, 2
_PLANNED_ITERATIONS, _MOST_ITERATIONS = 6, 14
_FEWEST_WINDOWS = 4  # linearised in one iteration
_SHORTER = (0.4, 0.1)  # the lengths of the damped steps that are tried beside the full one, as shares of it
_LONGER = 2.5  # and of a longer one, since a robust loss is flatter than its Gauss-Newton model
_TIE = 0.5  # standard errors within which a less damped step is preferred
_CONVERGED = 0.5  # a step of this many posterior standard deviations is not worth taking


class GaussNewton:
    """A point, its errors, and their Jacobian.

    The Jacobian costs two replays for each coordinate, and the errors only one in all. So an iteration renews
    the Jacobian on as many windows as it can afford, the stalest first, and keeps it on the others.

    There are two Jacobians, by forward and by backward differences. Their noise is independent, so their
    product has none of the bias by which J'J stalls the steps and collapses the intervals.
    """

    def __init__(self, windows: Windows, space: Space, point: Array) -> None:
        self.windows, self.space, self.dispersion = windows, space, float(windows.steps)
        self.point, self.errors = point, windows.errors(space.values(point[None]))[0]
        self.converged = False  # the last step was negligible
        self._difference = dict.fromkeys(space.scales.groups, _DIFFERENCE)
        self._jacobians: dict[int, Array] = {}  # by window, oldest first: (2, steps, columns, coordinates)

    @property
    def linearised(self) -> Array:
        """The windows that have a Jacobian, in the order of `quadratic`."""
        return np.array(list(self._jacobians), int)

    def refine(self, allowance: float) -> None:
        """Iterate until the steps are negligible, or `allowance` nominal microseconds are spent."""
        windows, end = self.windows, self.windows.spent + allowance
        trial_cost = (2 + len(_SHORTER)) * len(windows) * windows.cost * windows.draws
        size = max(self.affordable(allowance / _PLANNED_ITERATIONS - trial_cost), _FEWEST_WINDOWS)
        renewed = 0  # windows that were linearised since the last step of any size
        for _ in range(_MOST_ITERATIONS):
            count = min(size, self.affordable(end - windows.spent - trial_cost))
            self.linearise(count if self._jacobians else size)
            moved = self._step()
            self.converged, renewed = not moved, 0 if moved else renewed + count
            if renewed >= len(windows) or not (moved or count) or windows.spent + trial_cost > end:
                return

    def undo_needless(self, coordinates: Array) -> None:
        """Put each of these back to nominal, if that fits as well now that the others have been refined.

        A limit may have been lowered to stand in for another fault, and then rests at the logs' own reach.
        """
        for at in coordinates:
            points = np.array([self.point, self.point * (np.arange(len(self.space)) != at)])
            errors = np.stack([self.errors, self.windows.errors(self.space.values(points[1:]))[0]])
            if np.argmin(self._objective(points, errors)):
                self.point, self.errors = points[1], errors[1]
                for jacobian in self._jacobians.values():
                    jacobian[..., at] = 0

    def affordable(self, allowance: float) -> int:
        """Return how many windows can be linearised for this many nominal microseconds."""
        return int(np.clip(allowance / (2 * (len(self.space) + 1) * self.windows.cost), 0, len(self.windows)))

    def linearise(self, count: int) -> None:
        """Take differences on `count` windows. Next to a bound, both go inwards."""
        windows, groups = self.windows, self.space.group
        missing = [window for window in range(len(windows)) if window not in self._jacobians]
        chosen = np.array([*missing, *self._jacobians][:count], int)
        if not len(chosen):
            return
        jacobians, moves = self._differences(chosen)
        for _ in range(_MOST_NARROWINGS):
            if not (wide := moves > _TOO_WIDE).any():
                break
            self._difference |= {
                group: self._difference[group] / moves[groups == group].max() ** 2 for group in groups[wide]
            }
            jacobians, moves = self._differences(chosen)
        for at, window in enumerate(chosen.tolist()):
            self._jacobians.pop(window, None)
            self._jacobians[window] = jacobians[:, at]

    def _differences(self, chosen: Array) -> tuple[Array, Array]:
        """Return both Jacobians on these windows, and by how many sd each difference moves the errors."""
        windows, space, point = self.windows, self.space, self.point
        width = np.array([self._difference[group] for group in space.group]) * (space.high - space.low)
        forward = np.where(point + width <= space.high, width, -2 * width)
        backward = np.where(point - width >= space.low, -width, 2 * width)
        jacobians, moves = [], np.zeros(len(space))
        for draw, steps in zip((0, windows.draws - 1), (forward, backward), strict=True):
            # Each has a centre of its own, a hair from the point, so that they share no jump.
            points = point + np.vstack([np.diag(steps), _HAIR * steps])
            errors = windows.one_draw(space.values(points), chosen, draw)
            changes = np.nan_to_num(errors[:-1] - errors[-1], copy=False)
            changes += _HAIR * changes.sum(axis=0)  # or a flat coordinate would get the centre's own slope
            sizes = windows.mean_squares(changes[:, None]) / (
                windows.mean_squares(self.errors) + windows.floor
            )
            moves = np.maximum(moves, np.sqrt(sizes.mean(axis=1)))
            jacobians.append(np.moveaxis(changes, 0, -1) / steps.astype(np.float32))
        return np.stack(jacobians), moves

    def quadratic(self) -> Quadratic:
        """Return the model of the loss about the point, on the windows that have a Jacobian."""
        size = np.sqrt(self.windows.mean_squares(self.errors) + self.windows.floor)
        parts = []
        for window, jacobians in self._jacobians.items():
            forward, backward = (jacobians / size[:, None]).reshape(2, -1, len(self.space))
            first, second = (self.errors[[0, -1], window] / size).reshape(2, -1)
            product, central = forward.T @ backward, (forward + backward) / 2
            parts.append(
                ((second @ forward + first @ backward) / 2, (product + product.T) / 2, central.T @ central)
            )
        gradients, curvatures, grams = map(np.array, zip(*parts, strict=True))
        return Quadratic(
            self.space, self.point, gradients, curvatures, grams, self.dispersion
        ).with_measured_dispersion()

    def moved_to(self, space: Space) -> "GaussNewton":
        """Return the same fit in another space. It keeps the Jacobian if the space has no new direction."""
        other = copy.copy(self)
        other.space, other._jacobians = space, {}
        other.point = np.clip(space.point_of(self.point @ self.space.basis), space.low, space.high)
        if len(space) <= len(self.space):
            tie = space.within(self.space).T.astype(np.float32)
            other._jacobians = {window: each @ tie for window, each in self._jacobians.items()}
        if not np.allclose(self.space.values(self.point), space.values(other.point), atol=0):
            other.errors = self.windows.errors(space.values(other.point[None]))[0]
        return other

    def _step(self) -> bool:
        """Take the least damped step that is not clearly worse than the best. Return whether it mattered."""
        model = self.quadratic()
        self.dispersion, precision, full = model.dispersion, model.precision, model.step()
        if full @ precision @ full < _CONVERGED**2:
            return False
        shorter = [_damped(model, share * float(np.linalg.norm(full))) for share in _SHORTER]
        steps = np.array([full, *shorter, _LONGER * full, 0 * full])
        points = np.clip(self.point + steps, self.space.low, self.space.high)
        errors = np.concatenate([self.windows.errors(self.space.values(points[:-1])), self.errors[None]])
        objective = self._objective(points, errors)
        best = int(np.argmin(objective))
        # The loss is rough, so the lowest of a few near ties is mostly luck, and would stall the descent.
        longer = 1 + len(_SHORTER)
        for at in range(0 if best == longer else min(best, longer)):
            error = self.windows.excess(errors[at], errors[best])[1] / self.dispersion
            if np.isfinite(error) and not significant(objective[at] - objective[best], error, _TIE):
                best = at
                break
        step, self.point, self.errors = points[best] - self.point, points[best], errors[best]
        return bool(step @ precision @ step >= _CONVERGED**2)

    def _objective(self, points: Array, errors: Array) -> Array:
        return self.windows.loss(errors) / self.dispersion + self.space.penalty(points)


def _damped(model: Quadratic, length: float) -> Array:
    """Return a step of at most this length, by raising the damping."""
    damping = 1.0
    while np.linalg.norm(step := model.step(damping)) > length:
        damping *= 3
    return step
