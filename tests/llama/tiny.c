#include "tiny.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "examples/llama/files.h"
#include "tests/support/support.h"

enum { WIDTH = 6, HEADS = 2, HEAD_SIZE = 4, Q_WIDTH = HEADS * HEAD_SIZE, HIDDEN = 9, MOST = 16 };
#define EPS 0.01
#define THETA 50.0
#define ROPE_FACTOR 2.0

/* A norm has only `bias`, its gain. */
typedef struct module {
  int outputs, inputs;
  float weight[MOST * MOST], bias[MOST];
} module;

typedef struct layer {
  module attention_norm, q, k, v, o, mlp_norm, gate, up, down;
} layer;

static struct {
  char folder[PATH_MAX];
  module embedding, norm, head;
  layer layers[TINY_MOST_LAYERS];
  int layer_count;
  json_t *weight_map;
  uint64_t seed;
} tiny;

/* Fills the values, and writes them as a shard of their own. */
static void add_tensor(const char *prefix, const char *name, const char *suffix, float *values,
                       int rows, int columns) {
  char tensor[128], header[256], shape[32];
  const int count = rows * (columns ? columns : 1);
  for (int i = 0; i < count; i++)
    values[i] = random_float(&tiny.seed, -1, 1);
  snprintf(tensor, sizeof tensor, "%s%s.%s", prefix, name, suffix);
  snprintf(shape, sizeof shape, columns ? "%d,%d" : "%d", rows, columns);
  const uint64_t length = (uint64_t)snprintf(
      header, sizeof header, "{\"%s\":{\"dtype\":\"F32\",\"shape\":[%s],\"data_offsets\":[0,%d]}}",
      tensor, shape, 4 * count);
  FILE *file = fopen(llama_path_of(tiny.folder, tensor).text, "wb");
  cr_assert(file);
  fwrite(&length, sizeof length, 1, file);
  fputs(header, file);
  fwrite(values, sizeof *values, (size_t)count, file);
  cr_assert_eq(fclose(file), 0);
  json_object_set_new(tiny.weight_map, tensor, json_string(tensor));
}

static void add_module(module *m, const char *prefix, const char *name, int outputs, int inputs) {
  *m = (module){outputs, inputs};
  add_tensor(prefix, name, "weight", inputs ? m->weight : m->bias, outputs, inputs);
  if (inputs && *prefix) add_tensor(prefix, name, "bias", m->bias, outputs, 0);
}

static void add_layer(layer *l, int index) {
  char prefix[32];
  snprintf(prefix, sizeof prefix, "model.layers.%d.", index);
  add_module(&l->attention_norm, prefix, "input_layernorm", WIDTH, 0);
  add_module(&l->q, prefix, "self_attn.q_proj", Q_WIDTH, WIDTH);
  add_module(&l->k, prefix, "self_attn.k_proj", HEAD_SIZE, WIDTH);
  add_module(&l->v, prefix, "self_attn.v_proj", HEAD_SIZE, WIDTH);
  add_module(&l->o, prefix, "self_attn.o_proj", WIDTH, Q_WIDTH);
  add_module(&l->mlp_norm, prefix, "post_attention_layernorm", WIDTH, 0);
  add_module(&l->gate, prefix, "mlp.gate_proj", HIDDEN, WIDTH);
  add_module(&l->up, prefix, "mlp.up_proj", HIDDEN, WIDTH);
  add_module(&l->down, prefix, "mlp.down_proj", WIDTH, HIDDEN);
}

static void write_json(const char *name, json_t *json) {
  cr_assert_eq(json_dump_file(json, llama_path_of(tiny.folder, name).text, 0), 0);
  json_decref(json);
}

const char *tiny_create(int layers) {
  const char *temporary = getenv("TMPDIR");
  snprintf(tiny.folder, sizeof tiny.folder, "%s/llama-XXXXXX", temporary ? temporary : P_tmpdir);
  cr_assert(mkdtemp(tiny.folder));
  tiny.weight_map = json_object();
  tiny.layer_count = layers;
  add_module(&tiny.embedding, "", "model.embed_tokens", TINY_VOCABULARY, WIDTH);
  add_module(&tiny.norm, "", "model.norm", WIDTH, 0);
  add_module(&tiny.head, "", "lm_head", TINY_VOCABULARY, WIDTH);
  for (int i = 0; i < layers; i++)
    add_layer(&tiny.layers[i], i);
  write_json("model.safetensors.index.json", json_pack("{sO}", "weight_map", tiny.weight_map));
  write_json("config.json",
             json_pack("{ss si si si si si si si sf sb sb s{ss sf sf}}", "model_type", "llama",
                       "hidden_size", WIDTH, "intermediate_size", HIDDEN, "num_hidden_layers",
                       layers, "num_attention_heads", HEADS, "num_key_value_heads", 1, "head_dim",
                       HEAD_SIZE, "vocab_size", TINY_VOCABULARY, "rms_norm_eps", EPS,
                       "attention_bias", true, "mlp_bias", true, "rope_parameters", "rope_type",
                       "linear", "factor", ROPE_FACTOR, "rope_theta", THETA));
  return tiny.folder;
}

void tiny_remove(void) {
  for (void *at = json_object_iter(tiny.weight_map); at;
       at = json_object_iter_next(tiny.weight_map, at))
    unlink(llama_path_of(tiny.folder, json_object_iter_key(at)).text);
  unlink(llama_path_of(tiny.folder, "model.safetensors.index.json").text);
  unlink(llama_path_of(tiny.folder, "config.json").text);
  rmdir(tiny.folder);
  json_decref(tiny.weight_map);
}

typedef struct row {
  double at[MOST];
} row;

static row project(const module *m, row x) {
  row y = {0};
  for (int output = 0; output < m->outputs; output++) {
    y.at[output] = m->bias[output];
    for (int i = 0; i < m->inputs; i++)
      y.at[output] += m->weight[output * m->inputs + i] * x.at[i];
  }
  return y;
}

static row norm(const module *m, row x) {
  double mean = 0;
  for (int i = 0; i < WIDTH; i++)
    mean += x.at[i] * x.at[i] / WIDTH;
  for (int i = 0; i < WIDTH; i++)
    x.at[i] *= m->bias[i] / sqrt(mean + EPS);
  return x;
}

static row rotate(row x, int position) {
  row y;
  for (int i = 0; i < MOST; i++) {
    const int half = HEAD_SIZE / 2;
    const double angle = position / ROPE_FACTOR * pow(THETA, -(double)(i % half) / half);
    const double partner = i % HEAD_SIZE < half ? -x.at[i + half] : x.at[i - half];
    y.at[i] = x.at[i] * cos(angle) + partner * sin(angle);
  }
  return y;
}

static row attend(row q, const row *keys, const row *values, int length) {
  row y = {0};
  for (int head = 0; head < Q_WIDTH; head += HEAD_SIZE) {
    double sum = 0;
    for (int t = 0; t < length; t++) {
      double score = 0;
      for (int i = 0; i < HEAD_SIZE; i++)
        score += q.at[head + i] * keys[t].at[i] / sqrt(HEAD_SIZE);
      sum += exp(score);
      for (int i = 0; i < HEAD_SIZE; i++)
        y.at[head + i] += exp(score) * values[t].at[i];
    }
    for (int i = 0; i < HEAD_SIZE; i++)
      y.at[head + i] /= sum;
  }
  return y;
}

static row add(row a, row b) {
  for (int i = 0; i < MOST; i++)
    a.at[i] += b.at[i];
  return a;
}

static row mlp(const layer *l, row x) {
  row gate = project(&l->gate, x), up = project(&l->up, x);
  for (int i = 0; i < HIDDEN; i++)
    gate.at[i] *= up.at[i] / (1 + exp(-gate.at[i]));
  return project(&l->down, gate);
}

void tiny_reference(const int32_t *tokens, int count, double (*out_logits)[TINY_VOCABULARY]) {
  static row keys[TINY_MOST_LAYERS][TINY_POSITIONS], values[TINY_MOST_LAYERS][TINY_POSITIONS];
  for (int position = 0; position < count; position++) {
    row x = {0};
    for (int i = 0; i < WIDTH; i++)
      x.at[i] = tiny.embedding.weight[tokens[position] * WIDTH + i];
    for (int index = 0; index < tiny.layer_count; index++) {
      const layer *l = &tiny.layers[index];
      const row normed = norm(&l->attention_norm, x), q = rotate(project(&l->q, normed), position);
      keys[index][position] = rotate(project(&l->k, normed), position);
      values[index][position] = project(&l->v, normed);
      x = add(x, project(&l->o, attend(q, keys[index], values[index], position + 1)));
      x = add(x, mlp(l, norm(&l->mlp_norm, x)));
    }
    const row logits = project(&tiny.head, norm(&tiny.norm, x));
    memcpy(out_logits[position], logits.at, sizeof *out_logits);
  }
}
