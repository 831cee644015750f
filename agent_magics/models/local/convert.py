"""Writes the embedded models, which are published as safetensors, as GGUF, one tensor at a time."""

from __future__ import annotations

import functools
import json
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy
from numpy.typing import NDArray

from agent_magics.models.local import k_quants

Progress = Callable[[tuple[int, int]], None]
_WEIGHTS_AT_ONCE = 1 << 18  # so that the work stays in the processor's cache
_STORED_AS = {"BF16": "<u2", "F32": "<f4"}
# By the config's `model_type`: llama.cpp's names for the network, and for the way that text is split before BPE.
_FAMILIES = {"llama": (gguf.MODEL_ARCH.LLAMA, "smollm"), "smollm3": (gguf.MODEL_ARCH.SMOLLM3, "smaug-bpe")}
_OF_SIGHT = re.compile("vision_model|connector")
_SIGHT_LAYERS, _SIGHT_WIDTH = 12, 3072  # SmolVLM's config leaves these to its library's defaults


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


def convert(sources: dict[str, Path], target: Path, quantisation: str, progress: Progress) -> None:
    config = _read(sources, "config.json")
    if config["model_type"] == "bert":
        return _convert_embedder(sources, config, target, quantisation, progress)
    if "text_config" in config:
        added = {token["content"]: token["id"] for token in _read(sources, "tokenizer.json")["added_tokens"]}
        config = config["text_config"] | {"bos_token_id": 1, "eos_token_id": added["<end_of_utterance>"]}
    architecture, splitting = _FAMILIES[config["model_type"]]
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture])
    _describe_network(writer, config, quantisation)
    _describe_tokenizer(writer, config, sources, splitting)
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    rotary_heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    copies = [
        _copy(tensor, names, quantisation)._replace(rotary_heads=rotary_heads.get(tensor.name.split(".")[-2], 0))
        for tensor in tensors_in(sources)
        if not _OF_SIGHT.search(tensor.name)
    ]
    if quantisation == "Q4_K_M":
        copies = [_in_the_usual_mix(copy, config["num_hidden_layers"]) for copy in copies]
    return write(writer, target, copies, progress)


def _in_the_usual_mix(copy: Copy, layers: int) -> Copy:
    """Q4_K_M has 4 bits, but 6 for the embedding and for two kinds of tensor in about half of the layers."""
    has_more_bits = "token_embd" in copy.name
    if found := re.match(r"blk\.(\d+)\.(attn_v|ffn_down)", copy.name):
        layer, eighth = int(found[1]), layers // 8
        has_more_bits = not eighth <= layer < 7 * layers // 8 or (layer - eighth) % 3 == 2
    return copy if copy.precision == "F32" else copy._replace(precision="Q6_K" if has_more_bits else "Q4_K")


def convert_projector(sources: dict[str, Path], target: Path, quantisation: str) -> None:
    """Converts SmolVLM's projector, the part that turns a picture into tokens."""
    config, pixels = _read(sources, "config.json"), _read(sources, "preprocessor_config.json")
    sight, writer = config["vision_config"], gguf.GGUFWriter(target, "clip")
    writer.add_type(gguf.GGUFType.MMPROJ)
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
    writer.add_vision_use_gelu(True)
    for add, value in (
        (writer.add_vision_projection_dim, config["text_config"]["hidden_size"]),
        (writer.add_vision_projector_scale_factor, config["scale_factor"]),
        (writer.add_vision_image_size, sight["image_size"]),
        (writer.add_vision_preproc_image_size, sight["image_size"]),  # one tile, where the publisher cuts up to 17
        (writer.add_vision_patch_size, sight["patch_size"]),
        (writer.add_vision_embedding_length, sight["hidden_size"]),
        (writer.add_vision_head_count, sight["num_attention_heads"]),
        (writer.add_vision_block_count, _SIGHT_LAYERS),
        (writer.add_vision_feed_forward_length, _SIGHT_WIDTH),
    ):
        add(value)
    writer.add_vision_image_mean(pixels["image_mean"])
    writer.add_vision_image_std(pixels["image_std"])
    writer.add_vision_attention_layernorm_eps(1e-6)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, _SIGHT_LAYERS)
    copies = [_copy(tensor, names, quantisation) for tensor in tensors_in(sources) if _OF_SIGHT.search(tensor.name)]
    write(writer, target, copies, lambda progress: None)


def _convert_embedder(
    sources: dict[str, Path], config: dict[str, Any], target: Path, quantisation: str, progress: Progress
) -> None:
    writer = gguf.GGUFWriter(target, "bert")
    _describe_sizes(writer, config, quantisation)
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    numbers = _read(sources, "tokenizer.json")["model"]["vocab"]
    tokens = sorted(numbers, key=numbers.__getitem__)
    special = {token for token in tokens if re.fullmatch(r"\[\w+\]", token)}
    writer.add_tokenizer_model("bert")
    # WordPiece marks the pieces that continue a word, while llama.cpp marks those that start one.
    writer.add_token_list([one if one in special else one[2:] if one.startswith("##") else f"▁{one}" for one in tokens])
    writer.add_token_types([gguf.TokenType["CONTROL" if token in special else "NORMAL"] for token in tokens])
    writer.add_token_type_count(config["type_vocab_size"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    used = [tensor for tensor in tensors_in(sources) if not re.search("pooler|position_ids", tensor.name)]
    write(writer, target, [_copy(tensor, names, quantisation) for tensor in used], progress)


def _read(sources: dict[str, Path], name: str) -> dict[str, Any]:
    content: dict[str, Any] = json.loads(sources[name].read_bytes())
    return content


def _copy(tensor: Tensor, names: gguf.TensorNameMap, quantisation: str) -> Copy:
    name = names.get_name(tensor.name.replace("text_model.", ""), try_suffixes=(".weight", ".bias"))
    assert name, f"unknown tensor {tensor.name}"
    is_exact = len(tensor.shape) != 2 or re.search("position_embed|token_type", tensor.name)
    return Copy(tensor, name, "F32" if is_exact else "Q8_0" if "embed" in tensor.name else quantisation)


def _describe_sizes(writer: gguf.GGUFWriter, config: dict[str, Any], quantisation: str) -> None:
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quantisation}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    for add, key in (
        (writer.add_vocab_size, "vocab_size"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
    ):
        add(config[key])


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any], quantisation: str) -> None:
    _describe_sizes(writer, config, quantisation)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _describe_tokenizer(
    writer: gguf.GGUFWriter, config: dict[str, Any], sources: dict[str, Path], splitting: str
) -> None:
    tokenizer = _read(sources, "tokenizer.json")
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
        writer.add_chat_template(_read(sources, "tokenizer_config.json")["chat_template"])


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
    rows = max(_WEIGHTS_AT_ONCE // math.prod(shape[1:]), 1)
    parts = (stored[start : start + rows] for start in range(0, len(stored), rows))
    if tensor.dtype == "BF16":
        parts = ((part.astype(numpy.uint32) << 16).view(numpy.float32) for part in parts)
    by_library = functools.partial(gguf.quantize, qtype=gguf.GGMLQuantizationType[copy.precision])
    return numpy.concatenate([*map(k_quants.WRITERS.get(copy.precision, by_library), parts)])
