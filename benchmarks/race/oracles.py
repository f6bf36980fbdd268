"""The rows that each contestant should publish, worked out from the true counts with plain numpy."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl
from scipy.special import gammaincinv

Z95 = 1.6448536269514722
Oracle = Callable[[pl.DataFrame], pl.DataFrame]


def _hours(truth: pl.DataFrame) -> Iterator[tuple[pl.DataFrame, np.ndarray, np.ndarray, np.ndarray]]:
    numbered = truth.with_columns(number=pl.col("ad").rank("dense") - 1).sort("hour")
    for rows in numbered.partition_by("hour"):
        n, e = (rows[name].cast(pl.Float64).to_numpy() for name in ("impressions", "events"))
        yield rows, rows["number"].to_numpy(), n, e


def peer_rows(truth: pl.DataFrame) -> pl.DataFrame:
    """The peers' lighter job: a fixed first prior, and Wilson and Hilferty's interval."""
    state = np.tile([[0.5], [50.0], [0.0], [0.0]], truth["ad"].n_unique())
    parts = []
    for rows, ad, n, e in _hours(truth):
        a, b, a_i, b_i = state[:, ad]
        a_i, b_i = 0.99 * a_i + n, 0.99 * b_i + 1
        lam = np.clip(1 - 2 * 0.14**2 * (a_i / b_i) * (a / b), 0.5, 0.999)
        a, b = lam * a + e, lam * b + n
        state[:, ad] = a, b, a_i, b_i
        lower, upper = (a / b * np.maximum(1 - 1 / (9 * a) + z / (3 * a**0.5), 0) ** 3 for z in (-Z95, Z95))
        parts.append(rows.with_columns(rate=a / b, lower=lower, upper=upper, forgetting=lam))
    return pl.concat(parts)


def adaptive_rows(truth: pl.DataFrame) -> pl.DataFrame:
    """streamproc's default: the paper's estimator with a lasting prior from each shard's own ads."""
    state = np.zeros((5, truth["ad"].n_unique()))
    shards = int(truth["shard"].to_numpy().max()) + 1
    pooled = np.zeros((4, shards))
    parts = []
    for rows, ad, n, e in _hours(truth):
        shard, vote = rows["shard"].to_numpy(), np.minimum(n, 100)
        terms = (e, n, vote * np.minimum(e / n, 1), vote)
        pooled = 0.99 * pooled + [np.bincount(shard, term, shards) for term in terms]
        events, impressions, voted, votes = pooled[:, shard]
        b0 = 0.25 / np.maximum((events + 0.25) / (impressions + 10), voted / votes)

        alpha, beta, alpha_i, beta_i, excess = state[:, ad]
        before = (alpha + 0.25) / (beta + b0)
        mu = n * before
        excess += 0.05 * mu / (1 + mu) * ((e - mu) ** 2 / (mu * (1 + n / (beta + b0))) - 1 - excess)
        alpha_i, beta_i = 0.99 * alpha_i + n, 0.99 * beta_i + 1
        lam = np.clip(1 - 2 * 0.14**2 * (alpha_i / beta_i) * before, 0.8, 0.999)
        alpha, beta = lam * alpha + e, lam * beta + n
        state[:, ad] = alpha, beta, alpha_i, beta_i, excess

        rate = (alpha + 0.25) / (beta + b0)
        shape = np.maximum((alpha + 0.25) / (1 + np.maximum(excess, 0)), 0.25)
        lower, upper = (np.minimum(rate * _gamma_point(shape, p), 1) for p in (0.05, 0.95))
        parts.append(rows.with_columns(rate=np.minimum(rate, 1), lower=lower, upper=upper, forgetting=lam))
    return pl.concat(parts)


def _gamma_point(shape: np.ndarray, probability: float) -> np.ndarray:
    """A quantile of the Gamma distribution with mean 1, interpolated because there are millions."""
    grid = np.geomspace(0.25, 1e9, 20_000)
    return np.exp(np.interp(np.log(shape), np.log(grid), np.log(gammaincinv(grid, probability) / grid)))
