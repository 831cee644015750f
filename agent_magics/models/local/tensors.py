"""Copies weights from safetensors files into a GGUF file, one tensor at a time."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy
from numpy.typing import NDArray

Progress = Callable[[tuple[int, int]], None]
_ROWS_AT_ONCE = 2048  # as float32, a whole embedding would take more memory than the finished model
_STORED_AS = {"BF16": "<u2", "F32": "<f4"}


class Tensor(NamedTuple):
    name: str
    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: str


class Copy(NamedTuple):
    """How one tensor is written."""

    source: Tensor
    name: str
    precision: str
    rotary_heads: int = 0


def tensors_in(sources: Mapping[str, Path]) -> Iterator[Tensor]:
    for path in (path for name, path in sources.items() if name.endswith(".safetensors")):
        with path.open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            start = file.tell()
        header.pop("__metadata__", None)
        for name, tensor in header.items():
            yield Tensor(name, path, start + tensor["data_offsets"][0], tuple(tensor["shape"]), tensor["dtype"])


def write(writer: gguf.GGUFWriter, target: Path, copies: list[Copy], progress: Progress) -> None:
    for copy in copies:
        shape, kind = copy.source.shape, gguf.GGMLQuantizationType[copy.precision]
        size = math.prod(gguf.quant_shape_to_byte_shape(shape, kind))
        writer.add_tensor_info(copy.name, shape, numpy.dtype("float32"), size, raw_dtype=kind)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        done, total = 0, sum(2 * math.prod(copy.source.shape) for copy in copies)
        for copy in copies:
            writer.write_tensor_data(_quantised(copy))
            done += 2 * math.prod(copy.source.shape)
            progress((done, total))
    finally:
        writer.close()
    with target.open("r+b") as file:
        os.fsync(file.fileno())


def _quantised(copy: Copy) -> NDArray[Any]:
    """Reads and quantises a tensor. bfloat16, the top half of a float32, is decoded here, since numpy lacks it."""
    tensor, shape = copy.source, copy.source.shape
    stored = numpy.fromfile(tensor.path, _STORED_AS[tensor.dtype], math.prod(shape), offset=tensor.offset).reshape(
        shape
    )
    if copy.rotary_heads:  # Transformers rotates the two halves of a head; llama.cpp rotates neighbouring rows
        stored = stored.reshape(copy.rotary_heads, 2, -1, shape[1]).transpose(0, 2, 1, 3).reshape(shape)
    parts = (stored[start : start + _ROWS_AT_ONCE] for start in range(0, len(stored), _ROWS_AT_ONCE))
    if tensor.dtype == "BF16":
        parts = ((part.astype(numpy.uint32) << 16).view(numpy.float32) for part in parts)
    return numpy.concatenate([gguf.quantize(part, gguf.GGMLQuantizationType[copy.precision]) for part in parts])
