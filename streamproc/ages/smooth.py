"""The penalised composite link fit (Rizzi, Gampe and Eilers, 2015), and draws from its posterior.

Each round takes one Fisher scoring step in beta, and one in the log of each standard deviation: a sigma
for every curve, and tau for what ranges differ by that no curve explains. The latter climb the Laplace
approximation of the marginal likelihood, so the data choose how smooth the curves are.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamproc.ages.evidence import Evidence
from streamproc.ages.grid import Floats
from streamproc.ages.models import Model, Scale

DRAWS = 400
_ROUNDS = 80
# The curves get some rounds to themselves, or tau would take over what they have not yet explained.
_HEAD_START = 6
_LEVEL_PRECISION = 1e-6
# The Laplace approximation takes the sigmas and tau as known, which leaves its spread a little short.
_WIDENING = 1.05


@dataclass(frozen=True)
class Posterior:
    beta: Floats
    root: Floats
    """The covariance is `root.T @ root`."""
    precision: Floats
    """Of the prior, for each element of beta."""
    eta: Floats
    jacobian: Floats
    weights: Floats

    @cached_property
    def covariance(self) -> Floats:
        return self.root.T @ self.root

    def learnt(self, part: slice) -> float:
        """How many parameters' worth of `beta[part]` the data have settled."""
        return float(np.sum((1 - np.diag(self.covariance) * self.precision)[part]))

    def draws(self, model: Model, rng: np.random.Generator) -> Floats:
        """Normal draws, bent so that they keep to what the data have settled.

        A long step along a direction that the data leave free also moves the ranges' means, at second
        order, and would blur splits that are known well. Each draw is pulled back toward the means that
        its linear model gave it. `model` may hold another audience for each draw.
        """
        start = self.beta + normal_draws(_WIDENING * self.root.T, rng)
        target = self.eta + (start - self.beta) @ self.jacobian.T
        pull = self.weights[:, None] * self.jacobian

        def judge(beta: Floats) -> tuple[Floats, Floats]:
            miss, moved = target - model.predict(beta), beta - start
            loss = miss**2 @ self.weights + moved**2 @ self.precision
            return loss, (miss @ pull - moved * self.precision) @ self.covariance

        beta, length = start.copy(), np.ones((DRAWS, 1))
        loss, step = judge(beta)
        for _ in range(6):
            if np.quantile(loss, 0.9) < 1:
                break
            trial = beta + length * step
            new_loss, new_step = judge(trial)
            better = new_loss < loss
            beta[better], loss[better], step[better] = trial[better], new_loss[better], new_step[better]
            length[~better] /= 3
        return beta


def normal_draws(root: Floats, rng: np.random.Generator) -> Floats:
    """Rows with the covariance `root @ root.T`, in mirrored pairs so that their mean is exactly 0."""
    half = rng.standard_normal((DRAWS // 2, root.shape[1])) @ root.T
    return np.vstack([half, -half])


def covariance_root(scaled: Floats, precision: Floats) -> Floats:
    """A root of the inverse of `scaled.T @ scaled + diag(precision)`.

    Counts in the trillions would round the prior away, so the diagonal also gets its own rounding error.
    """
    hessian = scaled.T @ scaled
    hessian += np.diag(precision + 1e-13 * np.diag(hessian))
    return np.linalg.inv(np.linalg.cholesky(hessian)).astype(np.float64, copy=False)


def fit(model: Model, evidence: Evidence) -> Posterior:
    ages = model.covers.shape[1]
    curves = [slice(model.fixed + k * ages, model.fixed + (k + 1) * ages) for k in range(len(model.scales))]
    # Where no ads share a range, tau has to stand for the differences between single ads as well.
    scales = [*model.scales, Scale(0.03 + 0.7 / (1 + evidence.repeats), 1.5)]
    centre, spread = np.log([scale.typical for scale in scales]), np.array([s.log_spread for s in scales])
    log_sd = centre.copy()
    beta, precision = np.zeros(curves[-1].stop), np.ones(curves[-1].stop)
    beta[0], precision[0] = evidence.level(), _LEVEL_PRECISION
    eta = model.predict(beta)
    limit, last_move = np.full(len(scales), 0.7), np.zeros(len(scales))

    for done in range(_ROUNDS):
        for curve, log_sigma in zip(curves, log_sd, strict=False):
            precision[curve] = np.exp(-2 * log_sigma)
        tau2 = float(np.exp(2 * log_sd[-1]))
        residuals, variances = evidence.residuals(eta, tau2)
        jacobian, weights = model.jacobian(beta), 1 / variances
        scaled = jacobian * np.sqrt(weights)[:, None]
        root = covariance_root(scaled, precision)
        covariance = root.T @ root
        gradient = jacobian.T @ (weights * residuals) - precision * beta
        step = covariance @ gradient

        score, information = np.zeros(len(scales)), np.zeros(len(scales))
        for k, curve in enumerate(curves):
            settled = np.eye(ages) - covariance[curve, curve] * precision[curve]
            score[k] = (beta + step)[curve] ** 2 @ precision[curve] - np.trace(settled)
            information[k] = 2 * np.sum(settled**2)
        free = tau2 * weights * (1 - np.sum((scaled @ root.T) ** 2, axis=1))
        score[-1] = tau2 * np.sum((weights * (residuals - jacobian @ step)) ** 2) - free.sum()
        information[-1] = 2 * np.sum(free**2)
        move = (score - (log_sd - centre) / spread**2) / (information + np.abs(score) + spread**-2)
        if done < _HEAD_START and gradient @ step > 1:
            move[:] = 0
        limit[move * last_move < 0] *= 0.7
        last_move = np.clip(move, -limit, limit)
        if gradient @ step < 1e-3 and np.abs(last_move).max() < 0.02:
            break
        beta, eta = _descend(model, evidence, beta, eta, step, precision, tau2)
        log_sd += last_move
    return Posterior(beta, root, precision, eta, jacobian, weights)


def _descend(
    model: Model, evidence: Evidence, beta: Floats, eta: Floats, step: Floats, precision: Floats, tau2: float
) -> tuple[Floats, Floats]:
    """Halves the step until the penalised loss falls."""
    loss = evidence.loss(eta, tau2) + precision @ beta**2 / 2
    step = step / max(1, np.abs(step).max() / 5)
    for halvings in range(12):
        trial = beta + step / 2**halvings
        trial_eta = model.predict(trial)
        if evidence.loss(trial_eta, tau2) + precision @ trial**2 / 2 <= loss:
            return trial, trial_eta
    return beta, eta
