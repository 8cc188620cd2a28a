"""Llama models in the layout of Hugging Face: reading one, and making a random one."""

import json
import os
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

EMBEDDING = "model.embed_tokens.weight"
FINAL_NORM = "model.norm.weight"
CLASSIFIER = "lm_head.weight"
LAYER_MODULES = (
    "input_layernorm",
    "self_attn.q_proj",
    "self_attn.k_proj",
    "self_attn.v_proj",
    "self_attn.o_proj",
    "post_attention_layernorm",
    "mlp.gate_proj",
    "mlp.up_proj",
    "mlp.down_proj",
)


@dataclass
class Model:
    """A model with f32 weights and neither biases nor rotary scaling."""

    config: dict[str, Any]
    weights: dict[str, Floats]

    @property
    def head_size(self) -> int:
        return int(self.config["hidden_size"] // self.config["num_attention_heads"])

    @property
    def classifier(self) -> Floats:
        return self.weights[EMBEDDING if self.config["tie_word_embeddings"] else CLASSIFIER]

    @property
    def layers(self) -> list[list[Floats]]:
        return [
            [self.weights[f"model.layers.{index}.{module}.weight"] for module in LAYER_MODULES]
            for index in range(self.config["num_hidden_layers"])
        ]

    @property
    def weights_per_token(self) -> int:
        """How many a step reads: of the embedding it needs only one row."""
        return self.classifier.size + sum(w.size for layer in self.layers for w in layer)


def load(folder: Path) -> Model:
    data = np.memmap(folder / "model.safetensors", mode="r")
    start = 8 + struct.unpack("<Q", data[:8].tobytes())[0]
    header = json.loads(data[8:start].tobytes())
    header.pop("__metadata__", None)
    weights = {}
    for name, entry in header.items():
        if entry["dtype"] != "F32":
            raise ValueError(f"{name} is {entry['dtype']}, but the peers need F32")
        begin, end = entry["data_offsets"]
        weights[name] = data[start + begin : start + end].view(np.float32).reshape(entry["shape"])
    return Model(json.loads((folder / "config.json").read_text()), weights)


def save(model: Model, folder: Path, dtype: str) -> None:
    """As F32, or as BF16 by dropping the low half of each value."""
    stored = {
        name: values if dtype == "F32" else values.view(np.uint16)[..., 1::2]
        for name, values in model.weights.items()
    }
    header, offset = {}, 0
    for name, values in stored.items():
        end = offset + values.nbytes
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": [offset, end]}
        offset = end
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(model.config))
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for values in stored.values():
            file.write(values.tobytes())
        file.flush()
        os.fsync(file.fileno())  # or writing it back would disturb the timings


def random_model(
    width: int, hidden: int, layers: int, heads: int, kv_heads: int, vocabulary: int
) -> Model:
    """Its weights are exact in bf16, so that it is the same model in either dtype."""
    generator = np.random.default_rng(0)
    kv_width = width // heads * kv_heads
    attention = [(width,), (width, width), (kv_width, width), (kv_width, width), (width, width)]
    mlp = [(width,), (hidden, width), (hidden, width), (width, hidden)]
    shapes: dict[str, tuple[int, ...]] = {EMBEDDING: (vocabulary, width)}
    for index in range(layers):
        for module, shape in zip(LAYER_MODULES, attention + mlp, strict=True):
            shapes[f"model.layers.{index}.{module}.weight"] = shape
    shapes |= {FINAL_NORM: (width,), CLASSIFIER: (vocabulary, width)}
    weights = {}
    for name, shape in shapes.items():
        values = generator.random(shape, np.float32) - np.float32(0.5)
        values = values + 1 if len(shape) == 1 else values * np.float32((12 / shape[1]) ** 0.5)
        values.view(np.uint16)[..., ::2] = 0
        weights[name] = values
    config = {
        "model_type": "llama",
        "hidden_size": width,
        "intermediate_size": hidden,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "vocab_size": vocabulary,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000.0,
        "tie_word_embeddings": False,
        "bos_token_id": 1,
    }
    return Model(config, weights)
