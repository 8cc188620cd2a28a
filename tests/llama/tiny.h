/* A tiny random Llama in a temporary folder, and its logits in double precision. It has what the
 * trained test model lacks: biases, separate output weights, a head size of its own, rotary scaling
 * and shards. */
#ifndef TESTS_LLAMA_TINY_H
#define TESTS_LLAMA_TINY_H

#include <stdint.h>

enum { TINY_VOCABULARY = 11, TINY_POSITIONS = 64, TINY_MOST_LAYERS = 2 };

/* Returns the folder. */
const char *tiny_create(int layers);
void tiny_remove(void);

/* The logits after each of the tokens. */
void tiny_reference(const int32_t *tokens, int count, double (*out_logits)[TINY_VOCABULARY]);

#endif
