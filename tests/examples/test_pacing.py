import numpy as np
import pytest

from examples import pacing
from streamproc.settings.estimator import EstimatorSettings

ESTIMATORS = ("static", "adaptive", "bank")


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_budget_is_spent_evenly_within_the_target_cost(estimator):
    outcome = pacing.pace(EstimatorSettings(estimator=estimator), seed=1)
    assert 0.99 * pacing.BUDGET < outcome.spend.sum() <= pacing.BUDGET
    assert outcome.spend.reshape(-1, 24).sum(axis=1) == pytest.approx(pacing.BUDGET / 14, rel=0.15)
    assert outcome.cost_per_event < pacing.TARGET_COST


@pytest.mark.parametrize("estimator", ["adaptive", "bank"])
def test_a_budget_too_large_for_the_target_cost_is_left_unspent(estimator):
    outcome = pacing.pace(EstimatorSettings(estimator=estimator), budget=10 * pacing.BUDGET, seed=1)
    assert outcome.spend.sum() < 5 * pacing.BUDGET
    # Somewhat under, since the best ads win every auction without bidding their full worth.
    assert 0.9 * pacing.TARGET_COST < outcome.cost_per_event <= pacing.TARGET_COST


def test_a_better_observer_buys_more_events():
    observers = [*(EstimatorSettings(estimator=name) for name in ESTIMATORS), None]
    events = [sum(pacing.pace(observer, seed=seed).events for seed in range(4)) for observer in observers]
    assert (np.diff(events) > 0).all()


def test_the_example_prints_a_row_for_each_observer(capsys):
    pacing.main()
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[3:]] == [*ESTIMATORS, "true"]
