"""Writes a SmolLM model, published as bfloat16 safetensors, as GGUF."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy
from numpy.typing import NDArray

# By the config's `model_type`: llama.cpp's names for the network, and for the way that text is split before BPE.
_FAMILIES = {"llama": (gguf.MODEL_ARCH.LLAMA, "smollm"), "smollm3": (gguf.MODEL_ARCH.SMOLLM3, "smaug-bpe")}
_ROWS_AT_ONCE = 2048  # as float32, a whole embedding would take more memory than the finished model


class _Tensor(NamedTuple):
    name: str
    path: Path
    offset: int
    shape: tuple[int, ...]


def convert(
    sources: dict[str, Path], target: Path, quantisation: str, progress: Callable[[tuple[int, int]], None]
) -> None:
    config = json.loads(sources["config.json"].read_bytes())
    architecture, splitting = _FAMILIES[config["model_type"]]
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture])
    _describe_network(writer, config, quantisation)
    _describe_tokenizer(writer, config, sources, splitting)
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    tensors = [tensor for name, path in sources.items() if name.endswith(".safetensors") for tensor in _tensors(path)]
    for tensor in tensors:
        gguf_name, kind = names.get_name(tensor.name, try_suffixes=(".weight",)), _precision(tensor, quantisation)
        assert gguf_name, f"unknown tensor {tensor.name}"
        size = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, kind))
        writer.add_tensor_info(gguf_name, tensor.shape, numpy.dtype("float32"), size, raw_dtype=kind)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        done, total = 0, sum(2 * math.prod(tensor.shape) for tensor in tensors)
        for tensor in tensors:
            writer.write_tensor_data(_quantised(tensor, config, _precision(tensor, quantisation)))
            done += 2 * math.prod(tensor.shape)
            progress((done, total))
    finally:
        writer.close()
    with target.open("r+b") as file:
        os.fsync(file.fileno())


def _tensors(path: Path) -> Iterator[_Tensor]:
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    header.pop("__metadata__", None)
    for name, tensor in header.items():
        assert tensor["dtype"] == "BF16", f"{name} is {tensor['dtype']}"
        yield _Tensor(name, path, start + tensor["data_offsets"][0], tuple(tensor["shape"]))


def _precision(tensor: _Tensor, quantisation: str) -> gguf.GGMLQuantizationType:
    name = "F32" if len(tensor.shape) == 1 else "Q8_0" if "embed" in tensor.name else quantisation
    return gguf.GGMLQuantizationType[name]


def _quantised(tensor: _Tensor, config: dict[str, Any], kind: gguf.GGMLQuantizationType) -> NDArray[Any]:
    """The safetensors library can't give bfloat16 to numpy. It is the top half of a float32."""
    halves = numpy.fromfile(tensor.path, "<u2", math.prod(tensor.shape), offset=tensor.offset).reshape(tensor.shape)
    rotary_heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    if heads := rotary_heads.get(tensor.name.split(".")[-2]):
        # Transformers rotates the two halves of a head; llama.cpp rotates neighbouring rows.
        halves = halves.reshape(heads, 2, -1, tensor.shape[1]).transpose(0, 2, 1, 3).reshape(tensor.shape)
    parts = (halves[start : start + _ROWS_AT_ONCE] for start in range(0, len(halves), _ROWS_AT_ONCE))
    floats = ((part.astype(numpy.uint32) << 16).view(numpy.float32) for part in parts)
    return numpy.concatenate([gguf.quantize(part, kind) for part in floats])


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any], quantisation: str) -> None:
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quantisation}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    for add, key in (
        (writer.add_vocab_size, "vocab_size"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
    ):
        add(config[key])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _describe_tokenizer(
    writer: gguf.GGUFWriter, config: dict[str, Any], sources: dict[str, Path], splitting: str
) -> None:
    tokenizer = json.loads(sources["tokenizer.json"].read_bytes())
    added = tokenizer["added_tokens"]
    numbers = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    tokens = sorted(numbers, key=numbers.__getitem__)
    kinds = {token["content"]: gguf.TokenType["CONTROL" if token["special"] else "USER_DEFINED"] for token in added}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitting)
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    if template := sources.get("chat_template.jinja"):
        writer.add_chat_template(template.read_text(encoding="utf-8"))
    else:
        writer.add_chat_template(json.loads(sources["tokenizer_config.json"].read_bytes())["chat_template"])
