"""Writes a SmolLM2 model, published as bfloat16 safetensors, as GGUF."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy
from numpy.typing import NDArray


def convert(
    sources: dict[str, Path], target: Path, quantisation: str, progress: Callable[[tuple[int, int]], None]
) -> None:
    config, tokenizer, chat = (
        json.loads(sources[name].read_bytes()) for name in ("config.json", "tokenizer.json", "tokenizer_config.json")
    )
    writer = gguf.GGUFWriter(target, "llama", use_temp_file=True)
    _describe_network(writer, config, quantisation)
    _describe_tokenizer(writer, config, tokenizer, chat["chat_template"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotary_heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weights in _tensors(sources["model.safetensors"], progress):
        if heads := rotary_heads.get(name.split(".")[-2]):
            # Transformers rotates the two halves of a head; llama.cpp rotates neighbouring rows.
            halves = weights.reshape(heads, 2, -1, weights.shape[1])
            weights = halves.transpose(0, 2, 1, 3).reshape(weights.shape)
        precision = "F32" if weights.ndim == 1 else "Q8_0" if "embed" in name else quantisation
        kind = gguf.GGMLQuantizationType[precision]
        gguf_name = names.get_name(name, try_suffixes=(".weight",))
        assert gguf_name, f"unknown tensor {name}"
        writer.add_tensor(gguf_name, gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    with target.open("r+b") as file:
        os.fsync(file.fileno())


def _tensors(path: Path, progress: Callable[[tuple[int, int]], None]) -> Iterator[tuple[str, NDArray[Any]]]:
    """The safetensors library can't give bfloat16 to numpy. It is the top half of a float32."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        header.pop("__metadata__", None)
        start, done = file.tell(), 0
        for name, tensor in header.items():
            assert tensor["dtype"] == "BF16", f"{name} is {tensor['dtype']}"
            begin, end = tensor["data_offsets"]
            file.seek(start + begin)
            halves = numpy.frombuffer(file.read(end - begin), "<u2")
            yield name, (halves.astype(numpy.uint32) << 16).view(numpy.float32).reshape(tensor["shape"])
            done += end - begin
            progress((done, path.stat().st_size - start))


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
    writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any], chat_template: str
) -> None:
    tokens = [token for token, _ in sorted(tokenizer["model"]["vocab"].items(), key=lambda pair: pair[1])]
    controls = {added["content"] for added in tokenizer["added_tokens"] if added["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in controls else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat_template)
