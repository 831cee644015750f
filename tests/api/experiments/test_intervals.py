"""Against scipy and statsmodels, and in a simulation."""

import numpy
import pytest
import statsmodels.api
from scipy import stats

from agent_magics.api.reports import intervals


@pytest.mark.parametrize("degrees", [1, 2, 3, 4, 9, 30, 499, 500, 501, 10_000])
def test_students_t(degrees):
    assert intervals.t_quantile(degrees) == pytest.approx(stats.t.ppf(0.975, degrees), rel=1e-6)


@pytest.mark.parametrize(("passed", "count"), [(0, 1), (0, 10), (3, 10), (10, 10), (711, 2000)])
def test_wilson(passed, count):
    found = intervals.pass_rate([[place < passed] for place in range(count)])
    assert found[1:] == pytest.approx(stats.binomtest(passed, count).proportion_ci(method="wilson"))


def test_a_mean_with_uneven_clusters_and_a_paired_difference():
    draw = numpy.random.default_rng(0)
    clusters = [draw.normal(draw.normal(), size=size) for size in draw.integers(1, 6, 12)]
    groups = [number for number, cluster in enumerate(clusters) for _ in cluster]
    model = statsmodels.api.OLS(numpy.concatenate(clusters), numpy.ones(len(groups)))
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)
    assert intervals.mean(clusters) == pytest.approx((fit.params[0], *fit.conf_int()[0]))
    ours, theirs = draw.random((2, 20))
    paired = intervals.paired_difference(ours - theirs, of_passes=True)
    assert paired[1:] == pytest.approx(stats.ttest_rel(ours, theirs).confidence_interval())


def test_agreeing_in_every_pair_proves_little():
    assert intervals.paired_difference([0] * 5, of_passes=True) == pytest.approx((0, -0.434, 0.434), abs=1e-3)


@pytest.mark.parametrize(("items", "repeats"), [(10, 5), (30, 5), (100, 3)])
@pytest.mark.parametrize("difficulty", [(0.5, 0.5), (2, 1), (4, 1)])
def test_the_interval_covers_the_truth_95_times_in_100(items, repeats, difficulty):
    draw, truth, covered = numpy.random.default_rng(1), difficulty[0] / sum(difficulty), []
    for _ in range(1000):
        passes = draw.random((items, repeats)) < draw.beta(*difficulty, (items, 1))
        _, low, high = intervals.pass_rate(passes.tolist())
        covered.append(low <= truth <= high)
    assert 0.92 <= numpy.mean(covered) <= 0.98
