"""The exact minimum of a quadratic loss + Σ l1_j |beta_j| + ½ Σ l2_j g_j², by active sets.

Once it is known which coefficients are not zero, and their signs, the minimum solves linear
equations. So guess them, solve, and correct the guess: a column enters if its gradient exceeds
its penalty, and leaves if its coefficient reaches zero. Every step lowers the objective, and the
search ends only when the optimality conditions hold.
"""

import numpy as np

from fitline.estimators.penalised.solvers.quadratic import (
    Face,
    Quadratic,
    WideFace,
    unmet_conditions,
)

FEWEST_ENTERING = 10  # at a time; a larger support may double


class ActiveSet:
    """Holds its last solution, from which it starts on the next penalty.

    `positive` forbids negative coefficients in `minimise`.
    """

    def __init__(self, loss: Quadratic, positive: bool = False) -> None:
        self.loss, self.positive = loss, positive
        self.beta = np.zeros(len(loss.correlations))
        self.descent = loss.correlations
        self.support = np.empty(0, np.intp)
        self.face: Face | WideFace = Face(np.empty((0, 0)), np.empty(0))

    def minimise(self, l1: np.ndarray, l2: np.ndarray) -> np.ndarray:
        for attempt in range(200 + len(l1)):
            excess = (self.descent if self.positive else np.abs(self.descent)) - l1
            excess[self.support] = 0
            tolerance = self.loss.noise * (1 + np.abs(self.beta).sum())
            entering = (excess > tolerance).nonzero()[0]
            if attempt and not len(entering):
                imbalance = (self.descent - l1 * np.sign(self.beta) - l2 * self.beta)[self.support]
                self.loss.confirm(self.beta, imbalance)
                return self.beta
            if len(entering) > 1:
                # Rounded, so that of two copies of a column the earlier always enters.
                urgency = excess[entering].astype(np.float32)
                entering = entering[np.argsort(-urgency, kind="stable")]
            self._descend(entering[: max(FEWEST_ENTERING, len(self.support))], l1, l2)
            self.descent = self.loss.descent(self.beta)
        raise unmet_conditions()

    def path(self, alphas: np.ndarray, l1: np.ndarray, l2: np.ndarray) -> np.ndarray:
        """One row of coefficients for each of the falling alphas, which multiply l1 and l2."""
        if l2.any():
            return np.array([self.minimise(alpha * l1, alpha * l2) for alpha in alphas])
        path, done = np.empty((len(alphas), len(l1))), 0
        while done < len(alphas):
            # Until its support changes, the lasso moves in a straight line towards least squares.
            linear, shares = alphas[done] * l1, alphas[done:] / alphas[done]
            beta, descent = self.minimise(linear, l2), self.descent
            end = self._spread(self.support, self.face.minimum(np.zeros(len(self.support))))
            last = self.loss.descent(end)
            # Each column has a margin before it would enter or leave, and may overshoot it.
            margin = np.where(beta, np.abs(beta), np.abs(linear - descent * np.sign(last)))
            overshoot = np.where(beta, -end * np.sign(beta), np.abs(last) - self.loss.noise).clip(0)
            change = (overshoot / (overshoot + margin + 1e-300)).max(initial=0.0)
            count = int((shares >= change).sum())
            path[done : done + count] = beta + (1 - shares[:count, None]) * (end - beta)
            done += count
            if count < len(shares):  # the same line gives a good first guess at the next alpha
                guess = end + shares[count] * (beta - end)
                self.beta = guess * (guess * beta > 0)
                self.support = self.support[self.beta[self.support] != 0]
                self.descent = (last + shares[count] * (descent - last)) * (beta == 0)
        return path

    def _descend(self, entering: np.ndarray, l1: np.ndarray, l2: np.ndarray) -> None:
        """Moves to the minimum over the support and `entering`, less those that must leave."""
        support = np.concatenate([self.support, entering])
        values = self.beta[support]
        signs = np.sign(np.where(values, values, self.descent[support]))
        while True:
            face, linear = self.loss.face(support, l2[support]), l1[support] * signs
            if face.relation is None:
                target = face.minimum(linear)
                wrong = target * signs <= 0
                if not wrong.any():
                    self.beta, self.support, self.face = (
                        self._spread(support, target),
                        support,
                        face,
                    )
                    return
                if not values[wrong].all():
                    leaving = wrong & (values == 0)
                elif wrong.sum() > 2 and self._lower(support, target * ~wrong, values, l1, l2):
                    values, leaving = target, wrong
                else:
                    values, leaving = _to_first_zero(values, target - values, signs)
            elif not values[(rank := len(face.relation)) - 1 : rank + 1].any():
                leaving = (np.arange(len(support)) >= rank) & (values == 0)  # they wait their turn
            else:
                # Along the dependency the fit stays the same, so trade one column for another.
                direction = np.zeros(len(support))
                direction[: rank + 1] = np.append(-face.relation, 1)
                descent = self.loss.descent(self._spread(support, values))[support]
                direction *= 1 if (descent - linear - l2[support] * values) @ direction > 0 else -1
                values, leaving = _to_first_zero(values, direction, signs)
            support, values, signs = support[~leaving], values[~leaving], signs[~leaving]

    def _spread(self, support: np.ndarray, values: np.ndarray) -> np.ndarray:
        beta = np.zeros(len(self.beta))
        beta[support] = values
        return beta

    def _lower(
        self, support: np.ndarray, new: np.ndarray, old: np.ndarray, l1: np.ndarray, l2: np.ndarray
    ) -> bool:
        """Whether the objective is lower at `new`. A quadratic's mean slope is its middle one."""
        middle = (new + old) / 2
        slope = l2[support] * middle - self.loss.descent(self._spread(support, middle))[support]
        return bool(slope @ (new - old) + l1[support] @ (np.abs(new) - np.abs(old)) < 0)


def _to_first_zero(
    values: np.ndarray, direction: np.ndarray, signs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The values after moving until one reaches zero, and which did."""
    shrinking = direction * signs < 0
    if not shrinking.any():
        raise unmet_conditions()
    steps = np.full(len(values), np.inf)
    steps[shrinking] = -values[shrinking] / direction[shrinking]
    step = steps.min()
    return values + step * direction, steps == step
