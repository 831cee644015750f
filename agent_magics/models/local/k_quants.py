"""Writes llama.cpp's Q4_K and Q6_K blocks, which the gguf library can only read.

A block holds 256 weights in groups. Each group has a small whole number for a scale, and the block has one float by
which all of those are multiplied.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def _over(top: Array | float, bottom: Array) -> Array:
    """Divides, and gives 0 where the divisor is 0."""
    return numpy.asarray(top / numpy.where(bottom == 0, numpy.float32("inf"), bottom))


def _levels(values: Array, least: int, most: int) -> Array:
    return numpy.rint(values, out=values).clip(least, most, out=values)


def _as_bytes(factors: Array) -> Array:
    return factors.astype("<f2").reshape(-1, 1).view(numpy.uint8)


def _in_six_bits(values: Array) -> tuple[Array, Array]:
    """A factor for each block, and a level for each of its groups."""
    factors = (values.max(1, keepdims=True) / 63).astype(numpy.float16).astype(numpy.float32)
    return factors, _levels(_over(values, factors), 0, 63)


def q4_k(weights: Array) -> Array:
    """Eight groups of 32, where a weight is its group's scale times its level, less the group's offset."""
    groups = weights.reshape(-1, 8, 32)
    offsets = -groups.min(2, keepdims=True).clip(max=0)
    scales, mean = (groups.max(2, keepdims=True) + offsets) / 15, groups.mean(2, keepdims=True)
    for _ in range(2):  # fits each group's line to its levels, by least squares
        levels = _levels((groups + offsets) * _over(1, scales), 0, 15)
        levels -= (middle := levels.mean(2, keepdims=True))
        covariance, variance = (numpy.einsum("bgw,bgw->bg", levels, one)[..., None] for one in (groups, levels))
        fitted = _over(covariance, variance)
        is_fit = (variance > 0) & (fitted * middle >= mean)  # an offset can't be negative
        scales, offsets = numpy.where(is_fit, fitted, scales), numpy.where(is_fit, fitted * middle - mean, offsets)
    (scale_factors, scales), (offset_factors, offsets) = _in_six_bits(scales), _in_six_bits(offsets)
    levels = _levels((groups + offsets * offset_factors) * _over(1, scales * scale_factors), 0, 15)
    pairs = levels.astype(numpy.uint8).reshape(-1, 4, 2, 32)
    (scale, late_scale), (offset, late_offset) = (
        numpy.split(one[..., 0].astype(numpy.uint8), 2, axis=1) for one in (scales, offsets)
    )
    parts = [
        *map(_as_bytes, (scale_factors, offset_factors)),
        scale | late_scale >> 4 << 6,
        offset | late_offset >> 4 << 6,
        late_scale & 15 | late_offset << 4,
        (pairs[:, :, 0] | pairs[:, :, 1] << 4).reshape(-1, 128),
    ]
    return numpy.concatenate(parts, axis=1).reshape(len(weights), -1)


def q6_k(weights: Array) -> Array:
    """Sixteen groups of 16, where a weight is its group's scale times its level, from -32 to 31."""
    groups = weights.reshape(-1, 16, 16)
    scales = numpy.take_along_axis(groups, numpy.abs(groups).argmax(2, keepdims=True), 2) / -32
    factors = (numpy.abs(scales).max(1, keepdims=True) / 127).astype(numpy.float16).astype(numpy.float32)
    scales = _levels(_over(scales, factors), -127, 127)
    levels = (_levels(groups * _over(1, scales * factors), -32, 31) + 32).astype(numpy.uint8).reshape(-1, 2, 4, 32)
    low, high = levels & 15, levels >> 4
    parts = [
        (low[:, :, :2] | low[:, :, 2:] << 4).reshape(-1, 128),
        (high[:, :, 0] | high[:, :, 1] << 2 | high[:, :, 2] << 4 | high[:, :, 3] << 6).reshape(-1, 64),
        scales[..., 0].astype(numpy.int8).view(numpy.uint8),
        _as_bytes(factors),
    ]
    return numpy.concatenate(parts, axis=1).reshape(len(weights), -1)


WRITERS = {"Q4_K": q4_k, "Q6_K": q6_k}
