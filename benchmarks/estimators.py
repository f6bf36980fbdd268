"""The estimators' speed alone, with no files: python benchmarks/estimators.py"""

import time

import numpy as np

from streamproc.estimate.fleet import Fleet
from streamproc.settings.estimator import EstimatorSettings

SHAPES = ((10, 5_000), (5_000, 200), (1_700_000, 3))  # ads, buckets


def rows_per_cpu_second(estimator: str, pooled: bool, ads: int, buckets: int) -> float:
    random = np.random.default_rng(0)
    rows, volume = random.permutation(ads), 10 ** random.uniform(1, 5, ads)
    rate, campaign = 10 ** random.uniform(-5, -2, ads), rows // 10
    fleet = Fleet(EstimatorSettings(estimator=estimator), bucket_seconds=3600, expiry_buckets=2160, shards=4)
    shard, spent = campaign % 4, 0.0
    for bucket in range(buckets + 1):
        impressions = random.poisson(volume)
        events = random.binomial(impressions, rate)
        start = time.process_time()
        fleet.update(bucket, rows, impressions, events, shard=shard, campaign=campaign if pooled else None)
        spent += (time.process_time() - start) * (bucket > 0)  # The first call loads the kernels.
    return ads * buckets / spent


def main() -> None:
    print(f"{'M rows a CPU-second':<20}", *(f"{ads:>12,} ads" for ads, _ in SHAPES))
    for estimator, pooled in (("adaptive", False), ("bank", False), ("bank", True)):
        speeds = (rows_per_cpu_second(estimator, pooled, *shape) / 1e6 for shape in SHAPES)
        print(f"{estimator + ', pooled' * pooled:<20}", *(f"{speed:>16.2f}" for speed in speeds))


if __name__ == "__main__":
    main()
