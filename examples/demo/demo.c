/* Runs digits.json, checks its answer, times the graph against eager calls, and resizes it. */
#include "tools/common/safetensors.h"
#include "tools/common/stats.h"
#include "tools/common/status.h"
#include "tools/common/terminal.h"
#include "tools/common/tool.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { BATCH = 8, HEIGHT = 7, WIDTH = 5, CLASSES = 10, MOST_INPUTS = 16 };
enum { IMAGES = 0 };             /* the first input */
enum { VOTES, DIGITS, OUTPUTS }; /* the outputs */

typedef struct answer {
  float votes[BATCH][CLASSES];
  int32_t digits[BATCH];
} answer;

typedef struct demo {
  stitch_device *device;
  stitch_error *error;
  stitch_program *program;
  stitch_executable *graph, *eager;
  safetensors *file;
  host_tensor inputs[MOST_INPUTS], expected;
  size_t input_count;
  void *input_buffers[MOST_INPUTS], *output_buffers[OUTPUTS];
  answer latest;
} demo;

static void heading(const char *text) {
  putchar('\n');
  terminal_print(stdout, STYLE_BOLD, text);
  puts("\n");
}

static stitch_status upload_inputs(demo *d) {
  d->input_count = stitch_program_count(d->program, STITCH_PART_INPUTS);
  if (d->input_count > MOST_INPUTS)
    return FAILURE(d->error, STITCH_OUT_OF_RANGE, "expected up to %d inputs", MOST_INPUTS);
  for (size_t i = 0; i < d->input_count; i++) {
    stitch_item item = {.size = sizeof item};
    host_tensor *input = &d->inputs[i];
    RETURN_IF_FAILED(stitch_program_item(d->program, STITCH_PART_INPUTS, i, &item, d->error));
    RETURN_IF_FAILED(safetensors_get(d->file, item.name, input, d->error));
    RETURN_IF_FAILED(
        stitch_device_allocate(d->device, input->bytes, &d->input_buffers[i], d->error));
    RETURN_IF_FAILED(
        stitch_device_copy(d->device, d->input_buffers[i], input->data, input->bytes, d->error));
  }
  return STITCH_OK;
}

/* Points an executable at `count` images, from `first` on. */
static stitch_status bind(demo *d, stitch_executable *executable, int first, int count) {
  DLDevice device = stitch_device_describe(d->device)->device;
  for (size_t i = 0; i < d->input_count; i++) {
    stitch_type type = d->inputs[i].type;
    const float *data = d->input_buffers[i];
    if (i == IMAGES) type.shape[0] = count, data += first * HEIGHT * WIDTH;
    DLTensor tensor = dl_tensor(&type, data, device);
    RETURN_IF_FAILED(stitch_executable_bind_input(executable, i, &tensor, d->error));
  }
  for (size_t i = 0; i < OUTPUTS; i++) {
    stitch_type type;
    RETURN_IF_FAILED(stitch_executable_output_type(executable, i, &type, d->error));
    DLTensor tensor = dl_tensor(&type, d->output_buffers[i], device);
    RETURN_IF_FAILED(stitch_executable_bind_output(executable, i, &tensor, d->error));
  }
  return STITCH_OK;
}

static stitch_status set_up(tool *t, demo *d) {
  RETURN_IF_FAILED(tool_open_registry(t, 0));
  RETURN_IF_FAILED(tool_open_device(t));
  d->device = t->device;
  RETURN_IF_FAILED(
      stitch_program_load(t->registry, t->operands.items[0], NULL, &d->program, d->error));
  RETURN_IF_FAILED(safetensors_open(t->operands.items[1], &d->file, d->error));
  RETURN_IF_FAILED(safetensors_get(d->file, "expected_votes", &d->expected, d->error));
  if (d->expected.type.dtype != STITCH_F32 || d->expected.bytes != sizeof d->latest.votes)
    return FAILURE(d->error, STITCH_TYPE_MISMATCH, "expected_votes is not f32[8,10]");
  RETURN_IF_FAILED(upload_inputs(d));
  RETURN_IF_FAILED(stitch_device_allocate(d->device, sizeof d->latest.votes,
                                          &d->output_buffers[VOTES], d->error));
  RETURN_IF_FAILED(stitch_device_allocate(d->device, sizeof d->latest.digits,
                                          &d->output_buffers[DIGITS], d->error));
  stitch_executable_options eager = {.size = sizeof eager, .flags = STITCH_EAGER};
  RETURN_IF_FAILED(stitch_executable_create(d->program, d->device, &eager, &d->eager, d->error));
  return stitch_executable_create(d->program, d->device, NULL, &d->graph, d->error);
}

static stitch_status launch(demo *d, stitch_executable *executable) {
  RETURN_IF_FAILED(stitch_executable_launch(executable, NULL, d->error));
  return stitch_executable_wait(executable, d->error);
}

static stitch_status ask(demo *d, stitch_executable *executable, int first, int count,
                         answer *out_answer) {
  *out_answer = (answer){0};
  /* Wipe the buffers, so that an earlier answer cannot pass for this one. */
  RETURN_IF_FAILED(stitch_device_copy(d->device, d->output_buffers[VOTES], out_answer->votes,
                                      sizeof out_answer->votes, d->error));
  RETURN_IF_FAILED(bind(d, executable, first, count));
  RETURN_IF_FAILED(launch(d, executable));
  RETURN_IF_FAILED(stitch_device_copy(d->device, out_answer->votes, d->output_buffers[VOTES],
                                      count * sizeof *out_answer->votes, d->error));
  return stitch_device_copy(d->device, out_answer->digits, d->output_buffers[DIGITS],
                            count * sizeof *out_answer->digits, d->error);
}

/* Runs the graph on some of the images, and fails unless NumPy and the eager calls agree. */
static stitch_status read_digits(demo *d, int first, int count) {
  answer eager;
  RETURN_IF_FAILED(ask(d, d->graph, first, count, &d->latest));
  RETURN_IF_FAILED(ask(d, d->eager, first, count, &eager));
  const float(*expected)[CLASSES] = (const float(*)[CLASSES])d->expected.data + first;
  for (int i = 0; i < count; i++)
    for (int digit = 0; digit < CLASSES; digit++) {
      float vote = d->latest.votes[i][digit];
      if (vote != eager.votes[i][digit] || fabsf(vote - expected[i][digit]) > 1e-5F)
        return FAILURE(d->error, STITCH_FAILED,
                       "image %d gets %.9g for the digit %d, eagerly %.9g, and from NumPy %.9g",
                       first + i, vote, digit, eager.votes[i][digit], expected[i][digit]);
    }
  if (!memcmp(d->latest.digits, eager.digits, sizeof eager.digits)) return STITCH_OK;
  return FAILURE(d->error, STITCH_FAILED, "the graph and the eager calls read different digits");
}

static void draw_images(const float *pixels) {
  for (int row = 0; row < HEIGHT; row++) {
    for (int image = 0; image < BATCH; image++) {
      fputs("    ", stdout);
      for (int column = 0; column < WIDTH; column++) {
        float ink = pixels[(image * HEIGHT + row) * WIDTH + column];
        putchar(ink > 0.7F ? '#' : ink > 0.45F ? '+' : ink > 0.2F ? '.' : ' ');
      }
    }
    putchar('\n');
  }
}

static stitch_status show_result(demo *d) {
  heading("2. The result: eight smudged digits, read in one launch");
  RETURN_IF_FAILED(read_digits(d, 0, BATCH));
  draw_images(d->inputs[IMAGES].data);
  putchar('\n');
  for (int i = 0; i < BATCH; i++)
    printf("%*d", i ? WIDTH + 4 : WIDTH + 2, d->latest.digits[i]);
  fputs("\n\n  ", stdout);
  terminal_print(stdout, STYLE_GREEN, "Verified:");
  puts(" within 1e-5 of NumPy, and equal to running the calls one by one.");
  return STITCH_OK;
}

static stitch_status show_changes(demo *d) {
  heading("3. Other buffers and batch sizes: the same graph, patched in place");
  const int batches[][2] = {{5, 3}, {2, 1}, {1, 6}};
  for (size_t b = 0; b < sizeof batches / sizeof *batches; b++) {
    int first = batches[b][0], count = batches[b][1];
    stitch_stats before = {.size = sizeof before}, after = before;
    RETURN_IF_FAILED(stitch_executable_stats(d->graph, &before, d->error));
    RETURN_IF_FAILED(read_digits(d, first, count));
    RETURN_IF_FAILED(stitch_executable_stats(d->graph, &after, d->error));
    printf("  batch of %d:", count);
    for (int i = 0; i < count; i++)
      printf(" %d", d->latest.digits[i]);
    printf("%*s%" PRIu64 " nodes patched, %" PRIu64 " rebuilds, verified\n", 2 * (BATCH - count),
           "", after.node_updates - before.node_updates, after.rebuilds - before.rebuilds);
  }
  return STITCH_OK;
}

/* The two take turns, so that a busy machine slows both alike. */
static stitch_status show_times(demo *d) {
  enum { MOST_ROUNDS = 2000, BUDGET_NS = 300 * 1000 * 1000 };
  heading("4. The time: one graph against the same kernels called eagerly");
  static timings times[2];
  stitch_executable *rivals[] = {d->graph, d->eager};
  for (size_t i = 0; i < 2; i++)
    RETURN_IF_FAILED(bind(d, rivals[i], 0, 1));
  for (uint64_t begin = clock_ns(); times->count < MOST_ROUNDS && clock_ns() - begin < BUDGET_NS;)
    for (size_t i = 0; i < 2; i++) {
      uint64_t start = clock_ns();
      RETURN_IF_FAILED(launch(d, rivals[i]));
      timings_add(&times[i], clock_ns() - start);
    }
  uint64_t graph = timings_median(&times[0]), eager = timings_median(&times[1]);
  printf("  eager %10s\n", amount_of_time(eager).text);
  printf("  graph %10s   %.1f times the speed of eager\n", amount_of_time(graph).text,
         (double)eager / (double)graph);
  printf("\n  Medians of %" PRIu64 " launches on one image, measured just now. A graph saves the\n"
         "  overhead of each call, so the gain shrinks as the kernels grow.\n",
         times->count);
  return STITCH_OK;
}

static stitch_status show_all(tool *t, demo *d) {
  RETURN_IF_FAILED(set_up(t, d));
  RETURN_IF_FAILED(show_result(d));
  RETURN_IF_FAILED(show_changes(d));
  return show_times(d);
}

static int run(tool *t) {
  if (t->operands.count < 2) return tool_usage_error(t, "expected two files");
  demo d = {.error = &t->error};
  stitch_status status = show_all(t, &d);
  stitch_executable_release(d.graph);
  stitch_executable_release(d.eager);
  for (size_t i = 0; i < MOST_INPUTS; i++) {
    if (d.input_buffers[i]) stitch_device_free(d.device, d.input_buffers[i]);
    host_tensor_free(&d.inputs[i]);
  }
  for (size_t i = 0; i < OUTPUTS; i++)
    if (d.output_buffers[i]) stitch_device_free(d.device, d.output_buffers[i]);
  host_tensor_free(&d.expected);
  safetensors_close(d.file);
  stitch_program_release(d.program);
  return tool_exit_code(t, status);
}

int main(int argc, char **argv) {
  tool t = {.name = "demo",
            .usage = "digits.json digits.safetensors [OPTION]...",
            .shared_options = TOOL_PLUGINS | TOOL_DEVICE | TOOL_THREADS,
            .most_operands = 2};
  return tool_main(&t, argc, argv, run);
}
