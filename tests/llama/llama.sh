#!/bin/bash
# The Llama example from its command line. The trained model comes from STITCH_TEST_MODEL.
set -u

llama=$STITCH_BUILD_DIR/examples/llama/llama
model=${STITCH_TEST_MODEL:-}
cuda_steps=${STITCH_TEST_CUDA_STEPS:-25}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
count=0

# check NAME COMMAND...: skipped if $skip gives a reason.
check() {
  count=$((count + 1))
  if [ -n "$skip" ]; then
    echo "ok $count - $1 # SKIP $skip"
  elif "${@:2}" >"$work/log" 2>&1; then
    echo "ok $count - $1"
  else
    echo "not ok $count - $1"
    sed 's/^/# /' "$work/log"
  fi
}

# prints EXPECTED ARGUMENT...
prints() {
  "$llama" "${@:2}" >"$work/out" && diff <(printf '%s\n' "$1") "$work/out"
}

# fails CODE WORDS ARGUMENT...
fails() {
  "$llama" --device cpu "${@:3}" >"$work/out" 2>"$work/error"
  local code=$?
  cat "$work/error"
  [ "$code" = "$1" ] && grep -qF -- "$2" "$work/error" && [ ! -s "$work/out" ]
}

# has_stats KEY=VALUE...
has_stats() {
  cat "$work/stats.json"
  for pair; do
    grep -Eq "\"${pair%=*}\": *${pair#*=}\b" "$work/stats.json" || return
  done
}

# The expected tokens from an index on, and a prompt that ends before that index.
after() { echo "${tokens[*]:$1:$2}"; }
prompt() { echo "1 ${tokens[*]:0:$1}" | sed 's/ $//; s/ /,/g'; }

# one_graph DEVICE STEPS
one_graph() {
  prints "$(after 0 "$2")" "$model" --device "$1" --steps "$2" --ids --stats "$work/stats.json" &&
    has_stats graphs=1 child_graphs=0 rebuilds=0 "launches=$2"
}

# three_prompts DEVICE LONGEST STEPS LAUNCHES ARGUMENT...
three_prompts() {
  prints "$(after "$2" "$3" && after 0 "$3" && after 2 "$3")" "$model" --device "$1" --ids \
    --prompt-ids "$(prompt "$2")" --prompt-ids 1 --prompt-ids "$(prompt 2)" --steps "$3" \
    --stats "$work/stats.json" "${@:5}" && has_stats rebuilds=0 "launches=$4"
}

# with_config SED_SCRIPT COMMAND...: runs it with the model in $work/edited, its config.json edited.
with_config() {
  rm -rf "$work/edited" && mkdir "$work/edited" &&
    ln -s "$(realpath "$model/model.safetensors")" "$work/edited" &&
    sed "$1" "$model/config.json" >"$work/edited/config.json" && "${@:2}"
}

# with_tokenizer JSON EXPECTED: the first three tokens, as text.
with_tokenizer() {
  echo "$1" >"$work/edited/tokenizer.json" && prints "$2" "$work/edited" --device cpu --steps 3
}

# refuses KEYS WORDS: a configuration with these keys too, which replace earlier ones.
refuses() {
  echo '{"model_type": "llama", "hidden_size": 8, "intermediate_size": 8, "vocab_size": 9,
    "num_hidden_layers": 1, "num_attention_heads": 2, "bos_token_id": 1,' "$1}" >"$work/config.json"
  fails 1 "$2" "$work" --ids
}

skip=
check "no model is wrong usage" fails 2 MODEL_DIR
check "a missing folder is named" fails 1 "$work/none/config.json" "$work/none"
check "broken JSON is located" refuses ',' "config.json:2:"
check "another architecture" refuses '"model_type": "gemma"' "'model_type' is \"gemma\", expected"
check "another activation" refuses '"hidden_act": "gelu"' "'hidden_act' is \"gelu\", expected"
check "quantised weights" refuses '"quantization_config": {}' "'quantization_config'"
check "another rotary scaling" refuses '"rope_scaling": {"type": "yarn"}' "'type' is \"yarn\""
check "partial rotation" refuses '"rope_parameters": {"partial_rotary_factor": 0.5}' "is 0.5"
check "a missing size" refuses '"vocab_size": null' "'vocab_size' is missing"
check "no heads" refuses '"num_attention_heads": 0' "'num_attention_heads' is 0"
check "uneven groups" refuses '"num_key_value_heads": 3' "a divisor of"
check "no first token" refuses '"bos_token_id": null' "give --prompt-ids"
check "missing weights" refuses '"mlp_bias": false' "$work/model.safetensors"
check "an id out of range" fails 1 "id 9 is out of range, expected 0 to 8" "$work" --prompt-ids 1,9
check "a malformed prompt" fails 2 "'1,,2'" "$work" --prompt-ids 1,,2
check "too many steps" fails 1 "2049 positions, but the model has 2048" "$work" --steps 2049

tokens=()
if [ -n "$model" ]; then
  read -ra tokens < <(sed 's/.*"tokens": \[\([^]]*\)\].*/\1/; s/,//g' "$model/expected.json")
  text=$(sed 's/.*"text": "\(.*\)"}$/\1/; s/\\n/\n/g; s/\\"/"/g' "$model/expected.json")
else
  skip="STITCH_TEST_MODEL is unset"
fi
check "200 tokens on the CPU, one launch each" one_graph cpu 200
for isa in portable avx2; do
  STITCH_CPU_ISA=$isa check "200 tokens with at most $isa code" one_graph cpu 200
done
check "their text" prints "${text:-}" "$model" --device cpu --threads 3
check "a batch with whole prompts in its first launch" three_prompts cpu 150 50 50 --threads 3
check "prompts that take several launches" three_prompts cpu 150 1 23 --batch 7
check "no steps" prints "" "$model" --device cpu --steps 0 --ids
end="s/\"eos_token_id\": 2/\"eos_token_id\": [2, ${tokens[4]:-}]/"
check "a sequence leaves the batch at an end token" with_config "$end" \
  prints "$(after 2 3 && after 0 5)" "$work/edited" --device cpu --ids \
  --prompt-ids "$(prompt 2)" --prompt-ids 1
check "unless told to go on" prints "$(after 0 9)" "$work/edited" --device cpu --ids --steps 9 \
  --ignore-eos
check "text needs a tokenizer" fails 1 tokenizer.json "$work/edited"
check "byte-level text" with_tokenizer '{"decoder": {"type": "ByteLevel"}, "model": {"vocab":
  {"Ġa": 403, "ĠÃ©Ċě": 407, "âĤ¬ÃŃ": 261}}}' $'a é\n€í'
check "SentencePiece text" with_tokenizer '{"model": {"vocab": {"▁é▁b": 403, "<0x21>": 407}},
  "added_tokens": [{"id": 261, "content": "<s>", "special": true}]}' 'é b!'
check "weights of another shape" with_config 's/172/171/' \
  fails 1 "gate_proj.weight' is f32[172,64], but config.json calls for f32[171,64]" "$work/edited"
check "weights that are absent" with_config 's/: true/: false/' \
  fails 1 "lack 'lm_head.weight'" "$work/edited"

if [ -z "$skip" ] && [ ! -x "$STITCH_BUILD_DIR/tests/cudasim/run" ] &&
  [ "${STITCH_TEST_DRIVER:-}" != real ]; then
  skip="built without CUDA"
fi
check "$cuda_steps tokens on CUDA, one launch each" one_graph cuda "$cuda_steps"
check "a batch with whole prompts on CUDA" three_prompts cuda 4 2 2
echo "1..$count"
