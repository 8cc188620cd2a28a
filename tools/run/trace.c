#include "tools/run/trace.h"
#include "tools/common/stats.h"
#include "tools/common/status.h"
#include "tools/common/terminal.h"

#include <stdlib.h>
#include <string.h>

/* Of one track. A viewer struggles with more. */
enum { MOST_SPANS = 1 << 20, CACHE_LINE = 64 };

typedef struct span {
  size_t call;
  uint64_t start_ns, end_ns;
} span;

/* Only its own worker writes to it, so tracing takes no lock and shares no cache line. */
typedef struct track {
  _Alignas(CACHE_LINE) span *spans;
  size_t count, capacity, dropped;
} track;

struct trace {
  uint64_t origin_ns; /* 0 until it starts */
  size_t workers;
  track tracks[];
};

trace *trace_create(size_t workers) {
  size_t bytes = sizeof(trace) + workers * sizeof(track);
  trace *t = aligned_alloc(CACHE_LINE, bytes);
  if (!t) return NULL;
  memset(t, 0, bytes);
  t->workers = workers;
  return t;
}

void trace_free(trace *t) {
  for (size_t i = 0; t && i < t->workers; i++)
    free(t->tracks[i].spans);
  free(t);
}

void trace_start(trace *t) {
  t->origin_ns = clock_ns();
}

static bool grow(track *line) {
  size_t capacity = line->capacity ? 2 * line->capacity : 4096;
  span *spans = capacity > MOST_SPANS ? NULL : realloc(line->spans, capacity * sizeof *spans);
  if (spans) line->spans = spans, line->capacity = capacity;
  return spans != NULL;
}

void trace_add(void *user, size_t call, size_t worker, uint64_t start_ns, uint64_t end_ns) {
  trace *t = user;
  if (!t->origin_ns || worker >= t->workers) return;
  track *line = &t->tracks[worker];
  if (line->count < line->capacity || grow(line))
    line->spans[line->count++] = (span){call, start_ns, end_ns};
  else
    line->dropped++;
}

size_t trace_dropped(const trace *t) {
  size_t dropped = 0;
  for (size_t i = 0; i < t->workers; i++)
    dropped += t->tracks[i].dropped;
  return dropped;
}

static void write_pair(FILE *stream, const char *before, const char *key, const char *text) {
  fputs(before, stream);
  terminal_print_json(stream, key);
  fputc(':', stream);
  terminal_print_json(stream, text);
}

static void write_metadata(FILE *stream, const stitch_pair *pairs) {
  fputc('{', stream);
  for (const stitch_pair *pair = pairs; pair && pair->key; pair++)
    write_pair(stream, pair == pairs ? "" : ",", pair->key, pair->value);
  fputc('}', stream);
}

static stitch_status write_call(FILE *stream, const stitch_program *program, size_t index,
                                stitch_error *error) {
  if (index == TRACE_LAUNCH) return write_pair(stream, ",", "name", "launch"), STITCH_OK;
  stitch_item call = {.size = sizeof call};
  RETURN_IF_FAILED(stitch_program_item(program, STITCH_PART_CALLS, index, &call, error));
  write_pair(stream, ",", "name", call.name ? call.name : call.handler);
  fprintf(stream, ",\"args\":{\"call\":%zu", index);
  write_pair(stream, ",", "handler", call.handler);
  fputs(",\"metadata\":", stream);
  write_metadata(stream, call.metadata);
  fputc('}', stream);
  return STITCH_OK;
}

/* A mark at the start of the timeline, since a viewer shows only what an event carries. */
static void write_mark(FILE *stream, const char *kind, const char *name, const stitch_pair *pairs) {
  if (!pairs->key) return;
  fputs(",\n{\"ph\":\"i\",\"s\":\"p\",\"pid\":1,\"tid\":1,\"ts\":0", stream);
  write_pair(stream, ",", "cat", kind);
  write_pair(stream, ",", "name", name);
  fputs(",\"args\":{\"metadata\":", stream);
  write_metadata(stream, pairs);
  fputs("}}", stream);
}

static stitch_status write_marks(FILE *stream, const stitch_program *program, stitch_part part,
                                 const char *kind, stitch_error *error) {
  for (size_t i = 0; i < stitch_program_count(program, part); i++) {
    stitch_item item = {.size = sizeof item};
    RETURN_IF_FAILED(stitch_program_item(program, part, i, &item, error));
    write_mark(stream, kind, item.name, item.metadata);
  }
  return STITCH_OK;
}

stitch_status trace_write(const trace *t, const stitch_program *program, FILE *stream,
                          stitch_error *error) {
  fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"
        "{\"ph\":\"M\",\"pid\":1,\"name\":\"process_name\",\"args\":{\"name\":\"ffi-run\"}}",
        stream);
  write_mark(stream, "program", "program", stitch_program_metadata(program, NULL));
  RETURN_IF_FAILED(write_marks(stream, program, STITCH_PART_INPUTS, "input", error));
  RETURN_IF_FAILED(write_marks(stream, program, STITCH_PART_OUTPUTS, "output", error));
  for (size_t worker = 0; worker < t->workers; worker++) {
    /* Perfetto takes thread 0 for the kernel's idle task. */
    size_t thread = worker + 1;
    fprintf(stream,
            ",\n{\"ph\":\"M\",\"pid\":1,\"tid\":%zu,\"name\":\"thread_name\","
            "\"args\":{\"name\":\"worker %zu\"}}",
            thread, worker);
    for (size_t i = 0; i < t->tracks[worker].count; i++) {
      const span *s = &t->tracks[worker].spans[i];
      fprintf(stream, ",\n{\"ph\":\"X\",\"pid\":1,\"tid\":%zu,\"ts\":%.3f,\"dur\":%.3f", thread,
              (double)(s->start_ns - t->origin_ns) / 1e3, (double)(s->end_ns - s->start_ns) / 1e3);
      RETURN_IF_FAILED(write_call(stream, program, s->call, error));
      fputc('}', stream);
    }
  }
  fputs("\n]}\n", stream);
  return STITCH_OK;
}
