/* The config.json of a Hugging Face model of the Llama architecture. */
#ifndef LLAMA_CONFIG_H
#define LLAMA_CONFIG_H

#include <stitch/stitch.h>

enum { LLAMA_MAX_END_TOKENS = 16 };

/* Rotary wavelengths above `slow` positions are stretched by `factor`, those below `fast` are kept,
 * and those between are blended. */
typedef struct llama_rope {
  double theta, factor, slow, fast;
} llama_rope;

typedef struct llama_config {
  int width, hidden, layers, heads, kv_heads, head_size, vocabulary, positions;
  double eps;
  llama_rope rope;
  bool tied, attention_bias, mlp_bias;
  int32_t first_token; /* -1 if the model names none */
  int32_t end_tokens[LLAMA_MAX_END_TOKENS];
  size_t end_token_count;
} llama_config;

/* Refuses what the example does not implement. */
stitch_status llama_config_read(const char *folder, llama_config *out_config, stitch_error *error);

/* What multiplies the frequency of one rotary pair. */
double llama_rope_factor(const llama_config *config, int pair);
bool llama_is_end_token(const llama_config *config, int32_t token);

#endif
