#include "tests/format/support.h"

#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

stitch_status (*step_hook)(stitch_migration *step, stitch_error *error);
stitch_registry *with_plugin, *without_plugin;
char steps_told[4096];

static stitch_status like_first(const stitch_call *call, stitch_type *out_results,
                                stitch_error *error) {
  (void)error;
  for (size_t i = 0; i < call->result_count; i++)
    out_results[i] = stitch_type_of(call->operands[0]);
  return STITCH_OK;
}

static stitch_status do_nothing(const stitch_call *call, stitch_error *error) {
  (void)call, (void)error;
  return STITCH_OK;
}

static stitch_status run_step_hook(stitch_migration *step, stitch_error *error) {
  return step_hook(step, error);
}

static const stitch_impl idle = {sizeof idle, .execute = do_nothing};
#define OPTIONAL(name) STITCH_OPERAND(name, .flags = STITCH_OPTIONAL)
#define ANY(name) STITCH_OPERAND(name, .flags = STITCH_VARIADIC)

static const stitch_handler all = {
    sizeof all,
    "t.all",
    .operands = STITCH_OPERANDS(STITCH_OPERAND("x"), OPTIONAL("y")),
    .results = STITCH_OPERANDS(STITCH_OPERAND("out"), OPTIONAL("extra")),
    .attrs = STITCH_ATTRS(
        STITCH_ATTR(STITCH_BOOL("on", true), .flags = STITCH_PARAMETER),
        STITCH_ATTR(STITCH_INT("count", 7), .flags = STITCH_PARAMETER),
        STITCH_ATTR(STITCH_FLOAT("factor", 0.25), .flags = STITCH_PARAMETER),
        STITCH_ATTR(STITCH_STRING("mode", "plain")), STITCH_ATTR(STITCH_BYTES("blob", NULL, 0)),
        STITCH_ATTR(STITCH_INTS("axes", NULL, 0)), STITCH_ATTR(STITCH_FLOATS("weights", NULL, 0)),
        STITCH_ATTR(STITCH_DICT("config", NULL, 0))),
    .infer = like_first,
    .cpu = &idle};

static const stitch_handler three = {
    sizeof three,
    "t.three",
    .version = 3,
    .operands = STITCH_OPERANDS(STITCH_OPERAND("a"), OPTIONAL("b"), OPTIONAL("c")),
    .results = STITCH_OPERANDS(STITCH_OPERAND("p"), OPTIONAL("q")),
    .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_INT("n", 0), .flags = STITCH_PARAMETER),
                          STITCH_ATTR(STITCH_BYTES("payload", NULL, 0))),
    .infer = like_first,
    .cpu = &idle,
    .upgrade = run_step_hook,
    .downgrade = run_step_hook,
    .data = "t.three"};

#define RETIRED(name)                                                                              \
  STITCH_HANDLER(name, .flags = STITCH_RETIRED, .upgrade = run_step_hook, .data = (name))

const stitch_plugin *const test_plugin = STITCH_PLUGIN(
    "t",
    .handlers = STITCH_HANDLERS(
        &all, &three, RETIRED("t.old"), RETIRED("t.older"),
        STITCH_HANDLER("t.stated", .operands = STITCH_OPERANDS(ANY("xs")),
                       .results = STITCH_OPERANDS(ANY("outs")), .cpu = &idle),
        STITCH_HANDLER("t.poke",
                       .operands = STITCH_OPERANDS(STITCH_OPERAND("x", .flags = STITCH_MUTATED)),
                       .cpu = &idle),
        STITCH_HANDLER("t.recent", .version = 5, .oldest_version = 4, .cpu = &idle)));

static struct kept {
  struct kept *next;
  void *memory;
  stitch_program *program;
} * kept;
static char *scratch_directory;

static void keep(void *memory, stitch_program *program) {
  struct kept *item = malloc(sizeof *item);
  *item = (struct kept){kept, memory, program};
  kept = item;
}

void open_registries(void) {
  stitch_registry_options options = {sizeof options, .paths = STITCH_NAMES(NULL)};
  OK(stitch_registry_open(&options, &without_plugin, &last_error));
  options.plugins = STITCH_LIST(stitch_plugin, test_plugin);
  OK(stitch_registry_open(&options, &with_plugin, &last_error));
}

static size_t visit_scratch_files(bool removes) {
  size_t count = 0;
  DIR *directory = opendir(scratch_directory);
  if (!directory) return 0;
  for (struct dirent *file; (file = readdir(directory));) {
    if (!strcmp(file->d_name, ".") || !strcmp(file->d_name, "..")) continue;
    if (removes) unlink(scratch_path(file->d_name));
    count++;
  }
  closedir(directory);
  return count;
}

void close_registries(void) {
  if (scratch_directory) {
    visit_scratch_files(true);
    rmdir(scratch_directory);
    scratch_directory = NULL;
  }
  for (struct kept *next; kept; kept = next) {
    next = kept->next;
    stitch_program_release(kept->program);
    free(kept->memory);
    free(kept);
  }
  stitch_registry_release(with_plugin);
  stitch_registry_release(without_plugin);
}

static void tell_step(void *user, const char *description) {
  (void)user;
  size_t used = strlen(steps_told);
  snprintf(steps_told + used, sizeof steps_told - used, "%s\n", description);
}

static stitch_status parse_with(stitch_registry *registry, const char *text,
                                stitch_program **out_program) {
  stitch_format_options options = {sizeof options, .on_step = tell_step};
  stitch_program *program = NULL;
  steps_told[0] = '\0';
  stitch_status status =
      stitch_program_parse(registry, text, strlen(text), &options, &program, &last_error);
  cr_assert_eq(!program, status != STITCH_OK);
  keep(NULL, program);
  if (out_program) *out_program = program;
  return status;
}

stitch_status parse(const char *text, stitch_program **out_program) {
  return parse_with(with_plugin, text, out_program);
}

stitch_program *program_of(stitch_registry *registry, const char *text) {
  stitch_program *program;
  OK(parse_with(registry, text, &program));
  return program;
}

static bool append_text(void *stream, const char *text, size_t length) {
  return fwrite(text, 1, length, stream) == length;
}

stitch_status write_for(const stitch_program *program, const stitch_target *targets,
                        const char **out_text) {
  stitch_format_options options = {sizeof options, targets, tell_step};
  char *text;
  size_t length;
  FILE *stream = open_memstream(&text, &length);
  steps_told[0] = '\0';
  stitch_status status = stitch_program_write(program, append_text, stream, &options, &last_error);
  fclose(stream);
  keep(text, NULL);
  cr_assert_eq(length == 0, status != STITCH_OK, "a failure must write nothing");
  if (out_text) *out_text = text;
  return status;
}

const char *text_of(const stitch_program *program) {
  const char *text;
  OK(write_for(program, NULL, &text));
  return text;
}

char *format(const char *pattern, ...) {
  char *text;
  va_list arguments;
  va_start(arguments, pattern);
  if (vasprintf(&text, pattern, arguments) < 0) abort();
  va_end(arguments);
  keep(text, NULL);
  return text;
}

char *read_file(const char *path) {
  FILE *file = fopen(path, "rb");
  cr_assert(file, "cannot open %s", path);
  char *text = NULL;
  size_t capacity = 0;
  cr_assert_gt(getdelim(&text, &capacity, '\0', file), 0, "%s is empty", path);
  fclose(file);
  keep(text, NULL);
  return text;
}

void write_file(const char *path, const char *text) {
  FILE *file = fopen(path, "wb");
  cr_assert(file, "cannot create %s", path);
  fputs(text, file);
  cr_assert_eq(fclose(file), 0);
}

char *golden(const char *name) {
  return read_file(format("%s/tests/format/golden/%s", getenv("STITCH_SOURCE_DIR"), name));
}

char *scratch_path(const char *name) {
  if (!scratch_directory)
    scratch_directory = mkdtemp(format("%s/tests/format/café XXXXXX", getenv("STITCH_BUILD_DIR")));
  cr_assert(scratch_directory);
  return format("%s/%s", scratch_directory, name);
}

size_t scratch_file_count(void) {
  return visit_scratch_files(false);
}
