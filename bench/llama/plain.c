/* The peer: a Llama decoder as one would write it in an afternoon, with plain loops for the
 * compiler to vectorise. The benchmark builds it with -Ofast -march=native and calls it through
 * ctypes, with f32 weights in the layout of Hugging Face. */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

typedef struct plain_layer {
  const float *attention_norm, *q, *k, *v, *o, *mlp_norm, *gate, *up, *down;
} plain_layer;

typedef struct plain_model {
  int width, hidden, layer_count, heads, kv_heads, head_size, vocabulary;
  float eps, theta;
  const float *embedding, *final_norm, *classifier;
  const plain_layer *layers;
} plain_model;

typedef struct plain_state {
  float *x, *normed, *q, *mixed, *gate, *up, *scores, *logits, *keys, *values;
  int capacity;
} plain_state;

static void rms_norm(float *restrict y, const float *x, const float *weight, int n, float eps) {
  float squares = 0;
  for (int i = 0; i < n; i++)
    squares += x[i] * x[i];
  float scale = 1 / sqrtf(squares / (float)n + eps);
  for (int i = 0; i < n; i++)
    y[i] = x[i] * scale * weight[i];
}

static float dot(const float *a, const float *b, int n) {
  float sum = 0;
  for (int i = 0; i < n; i++)
    sum += a[i] * b[i];
  return sum;
}

static void project(float *restrict y, const float *weight, const float *x, int outputs, int n) {
  for (int i = 0; i < outputs; i++)
    y[i] = dot(weight + (size_t)i * n, x, n);
}

static void add(float *restrict sum, const float *x, int n) {
  for (int i = 0; i < n; i++)
    sum[i] += x[i];
}

static void rotate(const plain_model *model, float *q, float *k, int position) {
  int half = model->head_size / 2;
  for (int i = 0; i < half; i++) {
    float angle = (float)position * powf(model->theta, (float)-i / (float)half);
    float cosine = cosf(angle), sine = sinf(angle);
    for (int head = 0; head < model->heads + model->kv_heads; head++) {
      float *x = head < model->heads ? q + head * model->head_size
                                     : k + (head - model->heads) * model->head_size;
      float first = x[i], second = x[i + half];
      x[i] = first * cosine - second * sine;
      x[i + half] = second * cosine + first * sine;
    }
  }
}

static void softmax(float *x, int n) {
  float peak = x[0], sum = 0;
  for (int i = 1; i < n; i++)
    peak = fmaxf(peak, x[i]);
  for (int i = 0; i < n; i++) {
    x[i] = expf(x[i] - peak);
    sum += x[i];
  }
  for (int i = 0; i < n; i++)
    x[i] /= sum;
}

static void attend(const plain_model *model, const plain_state *state, const float *keys,
                   const float *values, int length) {
  int size = model->head_size, kv_width = model->kv_heads * size;
  for (int head = 0; head < model->heads; head++) {
    int kv_offset = head / (model->heads / model->kv_heads) * size;
    for (int t = 0; t < length; t++)
      state->scores[t] =
          dot(state->q + head * size, keys + t * kv_width + kv_offset, size) / sqrtf((float)size);
    softmax(state->scores, length);
    float *restrict out = state->mixed + head * size;
    for (int i = 0; i < size; i++)
      out[i] = 0;
    for (int t = 0; t < length; t++)
      for (int i = 0; i < size; i++)
        out[i] += state->scores[t] * values[t * kv_width + kv_offset + i];
  }
}

static void run_layer(const plain_model *model, const plain_state *state, int index, int position) {
  const plain_layer *layer = &model->layers[index];
  int width = model->width, q_width = model->heads * model->head_size;
  int kv_width = model->kv_heads * model->head_size;
  float *keys = state->keys + (size_t)index * state->capacity * kv_width;
  float *values = state->values + (size_t)index * state->capacity * kv_width;

  rms_norm(state->normed, state->x, layer->attention_norm, width, model->eps);
  project(state->q, layer->q, state->normed, q_width, width);
  project(keys + position * kv_width, layer->k, state->normed, kv_width, width);
  project(values + position * kv_width, layer->v, state->normed, kv_width, width);
  rotate(model, state->q, keys + position * kv_width, position);
  attend(model, state, keys, values, position + 1);
  project(state->normed, layer->o, state->mixed, width, q_width);
  add(state->x, state->normed, width);

  rms_norm(state->normed, state->x, layer->mlp_norm, width, model->eps);
  project(state->gate, layer->gate, state->normed, model->hidden, width);
  project(state->up, layer->up, state->normed, model->hidden, width);
  for (int i = 0; i < model->hidden; i++)
    state->gate[i] *= state->up[i] / (1 + expf(-state->gate[i]));
  project(state->normed, layer->down, state->gate, width, model->hidden);
  add(state->x, state->normed, width);
}

static int32_t next_token(const plain_model *model, const plain_state *state, int32_t token,
                          int position) {
  for (int i = 0; i < model->width; i++)
    state->x[i] = model->embedding[(size_t)token * model->width + i];
  for (int layer = 0; layer < model->layer_count; layer++)
    run_layer(model, state, layer, position);
  rms_norm(state->normed, state->x, model->final_norm, model->width, model->eps);
  project(state->logits, model->classifier, state->normed, model->vocabulary, model->width);
  int32_t best = 0;
  for (int32_t i = 1; i < model->vocabulary; i++)
    if (state->logits[i] > state->logits[best]) best = i;
  return best;
}

/* Writes the `steps` greedy tokens that follow `first`. Returns 0, or 1 if memory ran out. */
int plain_generate(const plain_model *model, int32_t first, int steps, int32_t *out_tokens) {
  plain_state state = {.capacity = steps};
  size_t q_width = (size_t)model->heads * model->head_size;
  size_t cache = (size_t)model->layer_count * steps * model->kv_heads * model->head_size;
  float **buffers[] = {&state.x,  &state.normed, &state.q,      &state.mixed, &state.gate,
                       &state.up, &state.scores, &state.logits, &state.keys,  &state.values};
  size_t counts[] = {model->width,  model->width, q_width,           q_width, model->hidden,
                     model->hidden, steps,        model->vocabulary, cache,   cache};
  enum { BUFFERS = sizeof counts / sizeof *counts };
  int failed = 0;
  for (int i = 0; i < BUFFERS; i++) {
    *buffers[i] = aligned_alloc(64, (counts[i] / 16 + 1) * 64);
    failed |= !*buffers[i];
  }
  for (int step = 0; step < steps && !failed; step++)
    out_tokens[step] = next_token(model, &state, step ? out_tokens[step - 1] : first, step);
  for (int i = 0; i < BUFFERS; i++)
    free(*buffers[i]);
  return failed;
}
