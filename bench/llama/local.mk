EXTRA_DIST += bench/llama/plain.c
