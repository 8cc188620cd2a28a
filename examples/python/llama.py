"""Continues a text with any model of the Llama architecture, greedily, and streams it.

python llama.py HuggingFaceTB/SmolLM2-135M-Instruct "Once upon a time"
"""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16)
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import stitch_ffi
from stitch_ffi import Value

Config = dict[str, Any]
Arrays = dict[str, np.ndarray[Any, Any]]

MOST_ROWS = 256  # tokens in one launch; a longer prompt takes several


def step(config: Config, tokens: Value, positions: Value, kept: dict[str, Value]) -> Value:
    """The token that follows the last of `tokens`. `kept` has the weights and the caches."""
    nn, math = stitch_ffi.Plugin("nn"), stitch_ffi.Plugin("math")
    rows = tokens.shape[0]  # which stands for the number of each launch

    def norm(name: str, x: Value) -> Any:
        return nn.rms_norm(x, kept[f"{name}.weight"], eps=config["rms_norm_eps"])

    def linear(name: str, x: Value) -> Any:
        return nn.linear(x, kept[f"{name}.weight"], kept.get(f"{name}.bias"))

    def heads(name: str, x: Value, count: int) -> Any:
        return linear(name, x).reshape(rows, count, config["head_dim"])

    def rope(x: Value) -> Any:
        return nn.rope(x, positions, kept["rope_factors"], theta=config["rope"]["rope_theta"])

    def attention(name: str, x: Value) -> Any:
        q = rope(heads(f"{name}.q_proj", x, config["num_attention_heads"]))
        k = rope(heads(f"{name}.k_proj", x, config["num_key_value_heads"]))
        v = heads(f"{name}.v_proj", x, config["num_key_value_heads"])
        caches = kept[f"{name}.keys"], kept[f"{name}.values"]
        mixed = nn.attention(q, k, v, *caches, positions, kept["zeros"][:rows])
        return linear(f"{name}.o_proj", mixed.reshape(rows, -1))

    def mlp(name: str, x: Value) -> Any:
        gated = math.silu(linear(f"{name}.gate_proj", x)) * linear(f"{name}.up_proj", x)
        return linear(f"{name}.down_proj", gated)

    x = nn.embedding(tokens, kept["model.embed_tokens.weight"])
    for index in range(config["num_hidden_layers"]):
        layer = f"model.layers.{index}"
        with stitch_ffi.metadata(layer=index):
            x += attention(f"{layer}.self_attn", norm(f"{layer}.input_layernorm", x))
            x += mlp(f"{layer}.mlp", norm(f"{layer}.post_attention_layernorm", x))
    head = "model.embed_tokens" if config["tie_word_embeddings"] else "lm_head"
    token: Value = math.argmax(linear(head, norm("model.norm", x[-1:])), axis=-1)
    return token


def read(file: Path, parse: Callable[[Path], Any]) -> Any:
    try:
        return parse(file)
    except Exception as error:  # `tokenizers` raises nothing more specific
        raise ValueError(f"{file}: {error}") from error


def read_config(folder: Path) -> Config:
    given = read(folder / "config.json", lambda file: dict(json.loads(file.read_text())))
    config: Config = {key: value for key, value in given.items() if value is not None}
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    config["rope"] = {"rope_theta": config.get("rope_theta", 10000), **rope}
    config["rope_type"] = rope.get("rope_type", rope.get("type", "default"))
    config["partial_rotary_factor"] = (config | rope).get("partial_rotary_factor", 1)
    supported: dict[str, list[object]] = {
        "model_type": ["llama"],
        "hidden_act": ["silu", None],
        "rope_type": ["default", "linear", "llama3"],
        "rope_interleaved": [False, None],
        "partial_rotary_factor": [1],
        "sliding_window": [None],
        "quantization_config": [None],
    }
    for key, values in supported.items():
        if config.get(key) not in values:
            raise ValueError(f"config.json: {key} is {config.get(key)!r}, expected {values[0]!r}")
    defaults = {
        "num_key_value_heads": config["num_attention_heads"],
        "head_dim": config["hidden_size"] // config["num_attention_heads"],
        "max_position_embeddings": 2048,
        "rms_norm_eps": 1e-6,
        "tie_word_embeddings": False,
        "eos_token_id": [],
    }
    return defaults | config


def rope_factors(config: Config) -> np.ndarray[Any, Any]:
    """What the model's scaling multiplies the frequency of each rotary pair by."""
    rope, size = config["rope"], config["head_dim"]
    unscaled = np.full(size // 2, float(config["rope_type"] == "default"))
    if config["rope_type"] == "llama3":
        wavelengths = 2 * np.pi * rope["rope_theta"] ** (np.arange(0, size, 2) / size)
        turns = rope["original_max_position_embeddings"] / wavelengths
        unscaled = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return np.asarray(unscaled + (1 - unscaled) / rope.get("factor", 1), np.float32)


def load_arrays(folder: Path, config: Config, capacity: int) -> Arrays:
    arrays: Arrays = {"rope_factors": rope_factors(config), "zeros": np.zeros(MOST_ROWS, np.int32)}
    for file in sorted(folder.glob("model*.safetensors")):
        arrays |= read(file, load_file)
    shape = (1, config["num_key_value_heads"], capacity, config["head_dim"])
    for index in range(config["num_hidden_layers"]):
        for cache in ("keys", "values"):
            arrays[f"model.layers.{index}.self_attn.{cache}"] = np.zeros(shape, np.float32)
    return arrays


def generate(folder: Path, prompt: list[int], steps: int, device: str) -> Iterator[int]:
    """One graph takes the prompt, and then each new token."""
    config = read_config(folder)
    room = config["max_position_embeddings"] - len(prompt)
    if not prompt or room < 0:
        most = config["max_position_embeddings"]
        raise ValueError(f"the prompt has {len(prompt)} tokens, expected 1 to {most}")
    steps = min(steps, room + 1)
    arrays = load_arrays(folder, config, len(prompt) + steps)

    def place(array: np.ndarray[Any, Any]) -> Any:
        return array if device == "cpu" else stitch_ffi.to_device(array, device)

    program = stitch_ffi.trace(
        lambda tokens, positions, kept: step(config, tokens, positions, kept),
        "i32[rows]",
        "i32[rows]",
        arrays,
        dims={"rows": MOST_ROWS},
    )
    run = program.compile(device).bind(**{name: place(each) for name, each in arrays.items()})

    tokens, done = list(prompt), 0
    while len(tokens) < len(prompt) + steps:
        rows = np.array(tokens[done : done + MOST_ROWS], np.int32)
        best = run(place(rows), place(np.arange(done, done + len(rows), dtype=np.int32)))
        done += len(rows)
        if done == len(tokens):
            tokens.append(int((best if device == "cpu" else best.numpy())[0]))
            if tokens[-1] in np.ravel(config["eos_token_id"]):
                return
            yield tokens[-1]


def open_tokenizer(file: Path) -> Any:
    """From release 1.0 on, it must be compiled before it can encode."""
    tokenizer: Any = Tokenizer.from_file(str(file))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def stream_text(model: str, prompt: str, steps: int, device: str) -> None:
    files = ["config.json", "tokenizer.json", "model*.safetensors"]
    folder = Path(model if Path(model).is_dir() else snapshot_download(model, allow_patterns=files))
    for pattern in files:
        if not any(folder.glob(pattern)):
            raise FileNotFoundError(f"{model} has no {pattern}")
    tokenizer = read(folder / "tokenizer.json", open_tokenizer)
    ids, shown = [*map(int, tokenizer.encode(prompt).ids)], 0
    for token in generate(folder, [*ids], steps, device):
        ids.append(token)
        text = tokenizer.decode(ids)
        if not text.endswith("\N{REPLACEMENT CHARACTER}"):  # or more bytes of it are to come
            print(text[shown:], end="", flush=True)
            shown = len(text)
    print(tokenizer.decode(ids)[shown:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a model's name on Hugging Face, or a folder")
    parser.add_argument("prompt")
    parser.add_argument("--steps", type=int, default=100, help="at most so many new tokens")
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N")
    options = parser.parse_args()
    if options.steps < 0:
        parser.error("--steps must not be negative")
    try:
        stream_text(options.model, options.prompt, options.steps, options.device)
    except KeyError as error:
        sys.exit(f"llama.py: {options.model} lacks {error}")
    except (stitch_ffi.Error, OSError, ValueError) as error:
        sys.exit(f"llama.py: {error}")


if __name__ == "__main__":
    main()
