"""The plain Poisson maximum-likelihood fit: no smoothing, no overdispersion, each feature alone.

An ad's count has the mean sum(intensity) over its ages, so the `ads` and the `totals` of each range are
sufficient. The log likelihood is concave in the intensities, and its maximum often has some at 0.
"""

import numpy as np

from streamproc.ages.grid import Floats
from streamproc.ages.models import Sizes
from streamproc.ages.smooth import Posterior, covariance_root

_LOOSE_SIGMA = 1.5


def maximum_likelihood(covers: Floats, ads: Floats, totals: Floats) -> Floats:
    """The intensity of each age, by Newton's method under a log barrier that fades away.

    The barrier also picks among equal maxima: ages that no range tells apart get the same intensity.
    """
    reached = ads @ covers > 0
    covers = covers[:, reached]
    cost, counts = ads @ covers / (ads @ covers).sum(), totals / totals.sum()
    x = np.ones(len(cost))

    def loss(x: Floats, barrier: float) -> float:
        return float(cost @ x - counts @ np.log(covers @ x) - barrier * np.log(x).sum())

    for barrier in 10.0 ** -np.arange(2, 13):
        for _ in range(50):
            shares = covers * x / (covers @ x)[:, None]
            gradient = counts @ shares + barrier - cost * x
            step = np.linalg.solve((shares.T * counts) @ shares + barrier * np.eye(len(x)), gradient)
            length, before = 0.99 / max(0.99, -step.min()), loss(x, barrier)
            while length > 1e-9 and loss(x * (1 + length * step), barrier) > before + 1e-14:
                length /= 2
            x = x * (1 + length * step)
            if gradient @ step < 1e-3 * barrier:
                break
    found = np.zeros(len(reached))
    found[reached] = x * totals.sum() / (ads @ covers).sum()
    return found


def plain_draws(covers: Floats, totals: Floats, theta: Floats, rng: np.random.Generator) -> Floats:
    """Log intensities around the maximum `theta`: Poisson noise, and a loose prior where that is silent."""
    model = Sizes(covers, theta)
    beta = np.zeros(model.fixed + len(theta))
    precision, jacobian = np.full(len(beta), _LOOSE_SIGMA**-2), model.jacobian(beta)
    root = covariance_root(jacobian * np.sqrt(totals)[:, None], precision)
    posterior = Posterior(beta, root, precision, model.predict(beta), jacobian, totals)
    return model.theta(posterior.draws(model, rng))
