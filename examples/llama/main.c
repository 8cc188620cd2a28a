/* Generates text with a Llama. The command line and the output are here; model.c is the program. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "generate.h"
#include "text.h"
#include "tools/common/stats.h"
#include "tools/common/status.h"
#include "tools/common/tool.h"

enum { DEFAULT_STEPS = 200, DEFAULT_BATCH = 256, MOST = 1 << 24 };

typedef struct session {
  tool_list prompts;
  int64_t steps, batch, repeat;
  bool ids;
  const char *stats_path, *program_path;

  llama_config config;
  llama_generation generation;
  llama_model model;
  llama_decoder decoder;
  llama_text text;

  int printed_sequences, printed_tokens;
  timings launches, runs;
} session;

/* Takes "1,2", and also "1 2" as --ids prints and "[1, 2]" as Python does. */
static int parse_prompt(tool *t, const char *list, llama_sequence *sequence) {
  const session *s = t->user;
  /* An id and its separator take at least two characters. */
  sequence->tokens = calloc(strlen(list) / 2 + 1 + (s->steps < 0 ? DEFAULT_STEPS : s->steps),
                            sizeof *sequence->tokens);
  if (!sequence->tokens) return tool_fail(t, "out of memory");
  for (const char *at = list + strspn(list, " [");;) {
    const size_t length = strcspn(at, ", ]");
    char word[24] = "";
    int64_t id;
    if (length < sizeof word) memcpy(word, at, length);
    if (!tool_parse_integer(word, INT64_MIN, INT64_MAX, &id))
      return tool_usage_error(t, "--prompt-ids is '%s', expected token ids such as 1,2,3", list);
    if (id < 0 || id >= s->config.vocabulary)
      return tool_fail(t, "the token id %s is out of range, expected 0 to %d", word,
                       s->config.vocabulary - 1);
    sequence->tokens[sequence->prompt_length++] = (int32_t)id;
    at += length;
    if (!at[strspn(at, " ]")]) return TOOL_OK;
    at += *at == ',';
    at += strspn(at, " ");
  }
}

static int read_prompts(tool *t) {
  session *s = t->user;
  llama_generation *generation = &s->generation;
  char first[16];
  snprintf(first, sizeof first, "%d", s->config.first_token);
  if (!s->prompts.count && s->config.first_token < 0)
    return tool_fail(t, "config.json has no 'bos_token_id' to start from: give --prompt-ids");
  const size_t count = s->prompts.count ? s->prompts.count : 1;
  generation->sequences = calloc(count, sizeof *generation->sequences);
  if (!generation->sequences) return tool_fail(t, "out of memory");
  generation->count = (int)count;
  int code = TOOL_OK;
  for (size_t i = 0; i < count && code == TOOL_OK; i++)
    code =
        parse_prompt(t, s->prompts.count ? s->prompts.items[i] : first, &generation->sequences[i]);
  return code;
}

/* Sizes the program for just these prompts. The last new token needs no position. */
static stitch_status choose_limits(session *s, llama_limits *out_limits, stitch_error *error) {
  int64_t longest = 0, total = 0;
  for (int i = 0; i < s->generation.count; i++) {
    const int length = s->generation.sequences[i].prompt_length;
    total += length;
    if (length > longest) longest = length;
  }
  const int64_t room = s->config.positions - longest + 1;
  if (s->steps < 0) s->steps = room < 1 ? 1 : room < DEFAULT_STEPS ? room : DEFAULT_STEPS;
  if (s->steps > room)
    return FAILURE(error, STITCH_OUT_OF_RANGE,
                   "a prompt of %d and %d steps need %d positions, but the model has %d",
                   (int)longest, (int)s->steps, (int)(longest + s->steps - 1), s->config.positions);
  s->generation.steps = (int)s->steps;
  *out_limits = (llama_limits){.batch = (int)(total < s->batch ? total : s->batch),
                               .sequences = s->generation.count,
                               .positions = (int)(longest + s->steps - 1)};
  return STITCH_OK;
}

/* Prints one sequence a line, the earliest unfinished one as it grows. */
static void print_news(session *s) {
  for (; s->printed_sequences < s->generation.count; s->printed_sequences++) {
    const llama_sequence *sequence = &s->generation.sequences[s->printed_sequences];
    for (; sequence->prompt_length + s->printed_tokens < sequence->length; s->printed_tokens++) {
      const int32_t token = sequence->tokens[sequence->prompt_length + s->printed_tokens];
      if (s->ids)
        printf("%s%d", s->printed_tokens ? " " : "", token);
      else if (!llama_is_end_token(&s->config, token))
        llama_text_print(&s->text, token, !s->printed_tokens, stdout);
    }
    if (!sequence->finished) return;
    putchar('\n');
    s->printed_tokens = 0;
  }
}

static stitch_status generate(session *s, stitch_error *error) {
  const bool watched = isatty(STDOUT_FILENO);
  for (int64_t run = 0; run < s->repeat; run++) {
    const uint64_t start = clock_ns();
    llama_generation_start(&s->generation);
    while (!llama_generation_finished(&s->generation)) {
      RETURN_IF_FAILED(llama_generation_advance(&s->generation, &s->decoder, error));
      timings_add(&s->launches, s->decoder.launch_ns);
      if (run + 1 < s->repeat) continue;
      print_news(s);
      if (watched) fflush(stdout);
    }
    timings_add(&s->runs, clock_ns() - start);
  }
  print_news(s);
  return STITCH_OK;
}

static stitch_status save_stats(session *s, stitch_error *error) {
  uint64_t tokens = 0;
  for (int i = 0; i < s->generation.count; i++)
    tokens += s->generation.sequences[i].length - s->generation.sequences[i].prompt_length;
  const stats_figure figures[] = {
      {"tokens", tokens}, {"token_ns", tokens ? timings_median(&s->runs) / tokens : 0}, {0}};
  return stats_save(s->stats_path, s->decoder.executable, timings_median(&s->launches), figures,
                    error);
}

/* The example is never installed, so it falls back on the plugins that were built with it. */
static stitch_status open_registry(tool *t) {
  if (!getenv("STITCH_PLUGIN_PATH") && setenv("STITCH_PLUGIN_PATH", BUILT_PLUGINS, 0) != 0)
    return FAILURE(&t->error, STITCH_FAILED, "STITCH_PLUGIN_PATH: %s", strerror(errno));
  RETURN_IF_FAILED(tool_open_registry(t, STITCH_SCAN_GUARDED));
  tool_note_refused_files(t);
  return STITCH_OK;
}

static int run(tool *t) {
  session *s = t->user;
  const char *folder = t->operands.items[0];
  stitch_error *error = &t->error;
  TOOL_TRY(t, llama_config_read(folder, &s->config, error));
  const int code = read_prompts(t);
  if (code != TOOL_OK) return code;
  llama_limits limits;
  TOOL_TRY(t, choose_limits(s, &limits, error));
  TOOL_TRY(t, open_registry(t));
  TOOL_TRY(t, llama_model_open(&s->model, t->registry, folder, &s->config, &limits, error));
  if (!s->ids) TOOL_TRY(t, llama_text_open(&s->text, folder, s->config.vocabulary, error));
  if (s->program_path)
    TOOL_TRY(t, stitch_program_save(s->model.program, s->program_path, NULL, error));
  TOOL_TRY(t, tool_open_device(t));
  TOOL_TRY(t, llama_decoder_open(&s->decoder, &s->model, t->device, NULL, error));
  TOOL_TRY(t, generate(s, error));
  if (s->stats_path) TOOL_TRY(t, save_stats(s, error));
  return TOOL_OK;
}

static int run_and_close(tool *t) {
  session *s = t->user;
  const int code = run(t);
  llama_decoder_close(&s->decoder);
  llama_model_close(&s->model);
  llama_text_close(&s->text);
  for (int i = 0; i < s->generation.count; i++)
    free(s->generation.sequences[i].tokens);
  free(s->generation.sequences);
  return code;
}

int main(int argc, char **argv) {
  session s = {.steps = -1, .batch = DEFAULT_BATCH, .repeat = 1};
  const tool_option options[] = {
      {"prompt-ids", "1,2,3",
       "the prompt; repeat it to decode a batch\n(default: the model's first token)",
       .list = &s.prompts},
      {"steps", "N", "generate at most N tokens for each prompt (default: 200)",
       .integer = &s.steps, .most = MOST},
      {"ids", NULL, "print token ids, not text", .flag = &s.ids},
      {"ignore-eos", NULL, "go on past an end token", .flag = &s.generation.ignore_end},
      {"batch", "N", "take at most N tokens in one launch (default: 256)", .integer = &s.batch,
       .least = 1, .most = MOST},
      {"repeat", "N", "generate N times, for timing, and print the last", .integer = &s.repeat,
       .least = 1, .most = MOST},
      {"stats", "FILE.json", "write statistics", .text = &s.stats_path},
      {"save-program", "FILE.json", "write the program, for ffi-inspect", .text = &s.program_path},
      {0}};
  tool t = {.name = "llama",
            .usage = "MODEL_DIR [OPTION]...",
            .summary = "Generates greedily with a Hugging Face model of the Llama architecture.\n",
            .examples = "  llama SmolLM2-135M-Instruct --prompt-ids 6403,1980,253,655 --steps 40\n",
            .options = options,
            .shared_options = TOOL_PLUGINS | TOOL_DEVICE | TOOL_THREADS,
            .operand = "MODEL_DIR",
            .most_operands = 1,
            .user = &s};
  return tool_main(&t, argc, argv, run_and_close);
}
