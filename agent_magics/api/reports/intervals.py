"""95% intervals for a rate of passes, a mean and a paired difference. Chats of one item are not independent."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

Z = statistics.NormalDist().inv_cdf(0.975)
Clusters = Sequence[Sequence[float]]
"""The scores of each item."""


class Estimate(NamedTuple):
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan


def t_quantile(degrees: int) -> float:
    """Student's t at 97.5%. For whole degrees of freedom the distribution is a short series, which is inverted here."""
    if degrees > 500:  # the first terms of Fisher's expansion are then exact to seven digits
        return Z + (Z**3 + Z) / (4 * degrees) + (5 * Z**5 + 16 * Z**3 + 3 * Z) / (96 * degrees**2)

    def share_within(angle: float) -> float:
        total, term = 0.0, math.cos(angle) if degrees % 2 else 1.0
        for power in range(degrees % 2, degrees - 1, 2):
            total, term = total + term, term * math.cos(angle) ** 2 * (power + 1) / (power + 2)
        return (angle + math.sin(angle) * total) * 2 / math.pi if degrees % 2 else math.sin(angle) * total

    low, high = 0.0, math.pi / 2
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if share_within(middle) < 0.95 else (low, middle)
    return math.sqrt(degrees) * math.tan(low)


def wilson(rate: float, count: float) -> Estimate:
    middle = (rate + Z**2 / (2 * count)) / (1 + Z**2 / count)
    reach = Z * math.sqrt(rate * (1 - rate) / count + Z**2 / (4 * count**2)) / (1 + Z**2 / count)
    return Estimate(rate, min(max(middle - reach, 0), rate), max(min(middle + reach, 1), rate))


def _mean_and_variance(clusters: Clusters) -> tuple[float, float]:
    """The variance is that of the mean, from how far the clusters' sums stray."""
    count, size = len(clusters), sum(map(len, clusters))
    mean = math.fsum(map(math.fsum, clusters)) / size
    spread = math.fsum((math.fsum(one) - mean * len(one)) ** 2 for one in clusters)
    return mean, spread / size**2 * count / (count - 1) if count > 1 else math.nan


def pass_rate(clusters: Clusters) -> Estimate:
    """Wilson's interval. Repeats count for as many independent chats as would vary as much (Korn and Graubard)."""
    (rate, variance), count, size = _mean_and_variance(clusters), len(clusters), sum(map(len, clusters))
    if count in (1, size) or rate in (0, 1):
        return wilson(rate, count)
    worth = rate * (1 - rate) / variance if variance else size
    return wilson(rate, max(min(worth, size) * (Z / t_quantile(count - 1)) ** 2, count))


def mean(clusters: Clusters) -> Estimate:
    value, variance = _mean_and_variance(clusters)
    reach = t_quantile(len(clusters) - 1) * math.sqrt(variance) if clusters[1:] else math.nan
    return Estimate(value, value - reach, value + reach)


def paired_difference(differences: Sequence[float], *, of_passes: bool) -> Estimate:
    """Where passes differ by the same in every pair, as many other pairs are allowed for as Wilson would allow."""
    found = mean([[one] for one in differences])
    if not of_passes:
        return found
    if not found.high - found.low > 1e-12:
        unseen = wilson(0, len(differences)).high
        return Estimate(found.value, found.value - unseen * (1 + found.value), found.value + unseen * (1 - found.value))
    return Estimate(found.value, max(found.low, -1), min(found.high, 1))
