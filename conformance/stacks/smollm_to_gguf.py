"""Downloads SmolLM2-135M-Instruct, and writes it in f16 to the GGUF file that is named."""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 (it teaches NumPy the weights' type)
import numpy
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file


def fetch(name: str) -> Path:
    return Path(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name))


def describe(writer: Any, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def add_tokenizer(writer: Any, tokenizer: dict[str, Any]) -> None:
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_add_bos_token(False)


def add_weights(writer: Any, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, weights in load_file(fetch("model.safetensors")).items():
        rows = numpy.arange(len(weights))
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # The model rotates a head's two halves together, and llama.cpp neighbouring rows.
            rows = rows.reshape(-1, 2, half_head).transpose(0, 2, 1).ravel()
        dtype = numpy.float32 if weights.ndim == 1 else numpy.float16
        writer.add_tensor(
            names.get_name(name, try_suffixes=[".weight"]), weights[rows].astype(dtype)
        )


def main() -> None:
    writer = gguf.GGUFWriter(sys.argv[1], "llama")
    config = json.loads(fetch("config.json").read_bytes())
    describe(writer, config)
    add_tokenizer(writer, json.loads(fetch("tokenizer.json").read_bytes()))
    add_weights(writer, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
