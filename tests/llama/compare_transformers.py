"""Compares the Llama example's tokens with those of transformers, in f32.

Usage: compare_transformers.py LLAMA [MODEL_DIR]...

Besides the given models it makes a small random one of each kind that the example implements. It
needs torch and transformers, so it is no part of `make check`.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers

STEPS = 40
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
KINDS = {
    "f16-tied": (torch.float16, {"tie_word_embeddings": True}),
    "bf16-biases": (torch.bfloat16, {"attention_bias": True, "mlp_bias": True}),
    "head-dim": (torch.float32, {"head_dim": 24, "num_key_value_heads": 1}),
    "linear-rope": (torch.float32, {"rope_scaling": {"rope_type": "linear", "factor": 4.0}}),
    "llama3-rope": (torch.float32, {"rope_scaling": LLAMA3}),
}


def save_random_model(folder: Path, dtype: torch.dtype, options: dict) -> None:
    config = transformers.LlamaConfig(
        hidden_size=64,
        intermediate_size=100,
        num_hidden_layers=2,
        num_attention_heads=4,
        vocab_size=300,
        **options,
    )
    model = transformers.LlamaForCausalLM(config)
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, 1.0 if "norm" in name else 0.0, 0.2)
    model.to(dtype).save_pretrained(folder, max_shard_size="100KB")


def agrees(llama: str, folder: Path) -> bool:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    prompts = [torch.randint(3, 300, (length,)).tolist() for length in (1, 7, 70)]
    command = [llama, str(folder), "--ids", "--ignore-eos", "--steps", str(STEPS)]
    for prompt in prompts:
        command += ["--prompt-ids", ",".join(map(str, prompt))]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    equal = 0
    for prompt, line in zip(prompts, lines.splitlines(), strict=True):
        tokens = [int(word) for word in line.split()]
        logits = model(torch.tensor([prompt + tokens[:-1]])).logits[0, len(prompt) - 1 :]
        equal += int((logits.argmax(-1) == torch.tensor(tokens)).sum())
    print(f"{folder.name}: {equal} of {len(prompts) * STEPS} tokens agree")
    return equal == len(prompts) * STEPS


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as temporary, torch.no_grad():
        for name, (dtype, options) in KINDS.items():
            save_random_model(Path(temporary, name), dtype, options)
        folders = [Path(temporary, name) for name in KINDS] + [Path(p) for p in sys.argv[2:]]
        results = [agrees(sys.argv[1], folder) for folder in folders]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
