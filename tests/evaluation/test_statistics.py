from collections import Counter

import numpy as np
import pytest
from scipy import stats

from resdec_vllm.evaluation.benchmarks.metrics import ACCURACY, LOWER, NEITHER, Metric, share
from resdec_vllm.evaluation.items import Item, draw
from resdec_vllm.evaluation.statistics import Bootstrap, Tally, clusters_needed


def bootstrap(questions, *right):
    def tally(counts):
        pairs = zip(counts, questions, strict=True)
        return Tally([Counter(right=int(r), questions=int(q)) for r, q in pairs])

    return Bootstrap([tally(counts) for counts in right])


def test_intervals_are_scipys_paired_bootstrap_over_images():
    random = np.random.default_rng(1)
    questions = random.integers(1, 12, 300)
    before = random.binomial(questions, random.random(300))
    after = (before + random.integers(-1, 2, 300)).clip(0, questions)

    def gain(questions, before, after, axis):
        return 100 * (after - before).sum(axis) / questions.sum(axis)

    data = questions, before, after
    expected = stats.bootstrap(data, gain, paired=True, method="percentile", rng=random)
    ours = bootstrap(*data)
    found = ours.difference(ACCURACY, 1, 0)
    assert found.value == pytest.approx(gain(*data, 0))
    assert (found.low, found.high) == pytest.approx(expected.confidence_interval, abs=0.1)
    alone = ours.estimate(ACCURACY, 0)
    assert alone.high - alone.low > 2 * (found.high - found.low)


def test_methods_that_are_alike_are_seldom_told_apart():
    random, questions = np.random.default_rng(2), np.full(60, 6)
    verdicts = Counter(
        # An image's questions go right or wrong together.
        bootstrap(questions, *6 * random.integers(2, size=(2, 60)))
        .difference(ACCURACY, 1, 0)
        .verdict
        for _ in range(200)
    )
    assert 2 <= verdicts["better"] + verdicts["worse"] <= 20


@pytest.mark.parametrize(("changed", "verdict"), [(5, "no clear difference"), (6, "better")])
def test_a_few_changed_images_prove_nothing(changed, verdict):
    found = bootstrap([1] * 50, [0] * 50, np.arange(50) < changed).difference(ACCURACY, 1, 0)
    assert (found.low > 0, found.verdict) == (True, verdict)


def test_the_images_said_to_be_needed_show_the_gain_about_four_times_in_five():
    def trial(wins, losses, images):
        won, lost = np.arange(images) < wins, np.arange(images) >= images - losses
        return bootstrap([1] * images, lost, won).difference(ACCURACY, 1, 0)

    needed = clusters_needed(ACCURACY, trial(12, 6, 60), 60)
    random = np.random.default_rng(3)
    wins, losses, _ = random.multinomial(needed, [0.2, 0.1, 0.7], 2000).T
    assert 0.7 < np.mean(stats.binom.cdf(losses, wins + losses, 0.5) < 0.025) < 0.9
    assert clusters_needed(ACCURACY, trial(10, 10, 400), 400) is None


def test_every_stratum_is_drawn_from():
    sizes = {"count": 30, "OCR": 20, "scene": 200, "artwork": 200}
    items = [
        Item(f"{name}{at}", "", (), None, f"{name}{at}", stratum=name)
        for name, size in sizes.items()
        for at in range(size)
    ]
    even = Counter(item.stratum for item in draw(items, 40, 0, evenly=True)[0])
    assert even == dict.fromkeys(sizes, 10)
    halves = Counter(item.stratum for item in draw(items, 225, 0, evenly=False)[0])
    assert halves == {name: size // 2 for name, size in sizes.items()}


def test_one_lucky_image_that_is_a_whole_subtask_proves_nothing():
    def tally(won):
        others = (Counter(questions=1, right=(at + won) % 2) for at in range(8))
        return Tally([Counter(lone=1, won=won), *others])

    summed = Metric(
        "", "", lambda total: 100 * total("won") / total("lone") + ACCURACY.compute(total)
    )
    found = Bootstrap([tally(0), tally(1)]).difference(summed, 1, 0)
    assert (found.value, found.low, found.verdict) == (100, None, "no clear difference")


def test_a_verdict_follows_the_metrics_direction():
    both = bootstrap([1] * 9, [0] * 9, [1] * 9)
    for better, verdict in (LOWER, "worse"), (NEITHER, "higher"):
        assert both.difference(share("", "", "right", "questions", better), 1, 0).verdict == verdict
    assert both.difference(share("", "", "right", "never counted"), 1, 0).value is None
