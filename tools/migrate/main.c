/* ffi-migrate: saves a program again, for the plugins at hand or for older ones. */
#include "base/region.h"
#include "tools/common/json_file.h"
#include "tools/common/out_file.h"
#include "tools/common/status.h"
#include "tools/common/terminal.h"
#include "tools/common/tool.h"
#include "tools/migrate/deployment.h"

#include <stdlib.h>
#include <string.h>

typedef struct job {
  tool_list to;
  const char *deployment_path, *output_path;
  bool is_dry_run;

  stitch_target *targets; /* those of --to come first; the names are our own */
  size_t target_count;
  deployment there;
  stitch_program *program;
  FILE *report;
  size_t steps;
  char *text;
  size_t length;
  stitch__names written; /* the set of handlers that the text calls */
  stitch__region written_names;
} job;

static void free_job(job *j) {
  for (size_t i = 0; i < j->target_count; i++)
    free((char *)j->targets[i].handler);
  free(j->targets);
  deployment_free(&j->there);
  stitch_program_release(j->program);
  free(j->text);
  stitch__names_free(&j->written, &stitch__default_allocator);
  stitch__region_free(&j->written_names);
}

static stitch_status add_target(job *j, const char *handler, uint32_t version,
                                stitch_error *error) {
  stitch_target *targets = realloc(j->targets, (j->target_count + 2) * sizeof *targets);
  if (!targets) return OUT_OF_MEMORY(error);
  j->targets = targets;
  targets[j->target_count] = (stitch_target){strdup(handler), version};
  if (!targets[j->target_count].handler) return OUT_OF_MEMORY(error);
  targets[++j->target_count] = (stitch_target){0};
  return STITCH_OK;
}

static int read_targets(tool *t, job *j) {
  for (size_t i = 0; i < j->to.count; i++) {
    tool_name handler;
    const char *number =
        tool_split_assignment(j->to.items[i], strrchr(j->to.items[i], '='), &handler);
    int64_t version;
    if (!number || !tool_parse_integer(number, 0, UINT32_MAX, &version))
      return tool_usage_error(t, "--to takes HANDLER=VERSION, such as acme.blur=2, not \"%s\"",
                              j->to.items[i]);
    TOOL_TRY(t, add_target(j, handler.text, (uint32_t)version, &t->error));
  }
  return TOOL_OK;
}

/* Calls of a handler that the deployment lacks may still go back to a predecessor. */
static stitch_status target_deployed(job *j, const stitch_handler *ours, stitch_error *error) {
  for (size_t i = 0; i < j->to.count; i++)
    if (!strcmp(j->targets[i].handler, ours->name)) return STITCH_OK;
  uint32_t theirs = deployment_version(&j->there, ours->name);
  if (theirs >= ours->version || (!theirs && !ours->downgrade)) return STITCH_OK;
  return add_target(j, ours->name, theirs, error);
}

static stitch_status target_deployment(tool *t, job *j) {
  RETURN_IF_FAILED(deployment_read(&j->there, j->deployment_path, &t->error));
  const stitch_file *file;
  for (size_t i = 0; (file = stitch_registry_file(t->registry, i)); i++)
    for (size_t h = 0; file->plugin && file->plugin->handlers[h]; h++)
      RETURN_IF_FAILED(target_deployed(j, file->plugin->handlers[h], &t->error));
  return STITCH_OK;
}

static void print_step(void *user, const char *description) {
  job *j = user;
  j->steps++;
  terminal_print(j->report, STYLE_PLAIN, description);
  fputc('\n', j->report);
}

static stitch_status migrate(tool *t, job *j) {
  const char *path = t->operands.items[0];
  stitch_format_options options = {sizeof options, j->targets, print_step, j};
  RETURN_IF_FAILED(stitch_program_load(t->registry, strcmp(path, "-") ? path : "/dev/stdin",
                                       &options, &j->program, &t->error));
  FILE *stream = open_memstream(&j->text, &j->length);
  if (!stream) return OUT_OF_MEMORY(&t->error);
  stitch_status status =
      stitch_program_write(j->program, write_to_stream, stream, &options, &t->error);
  if (fclose(stream) != 0 && status == STITCH_OK) return OUT_OF_MEMORY(&t->error);
  return status;
}

static stitch_status review_call(tool *t, job *j, const stitch__json *call) {
  const char *name = stitch__json_string(stitch__json_member(call, "handler"));
  uint32_t version = (uint32_t)stitch__json_integer(stitch__json_member(call, "version"));
  if (j->deployment_path) RETURN_IF_FAILED(deployment_check(&j->there, name, version, &t->error));
  if (stitch__names_find(&j->written, name) != STITCH__NONE) return STITCH_OK;
  const stitch_handler *handler;
  if (stitch_registry_find(t->registry, name, &handler, &t->error) != STITCH_OK)
    tool_note(t, "calls of %s are not migrated: %s", name, t->error.message);
  const char *kept = stitch__region_string(&j->written_names, name);
  return kept && stitch__names_add(&j->written, &stitch__default_allocator, kept, 0)
             ? STITCH_OK
             : OUT_OF_MEMORY(&t->error);
}

/* Only the text tells where each call ended up. It has one call a line. */
static stitch_status review_calls(tool *t, job *j) {
  static const char start[] = "\n    {\"handler\"";
  const char *end = j->text + j->length;
  for (const char *at = j->text; (at = memchr(at, '\n', (size_t)(end - at))); at++) {
    if (strncmp(at, start, strlen(start)) != 0) continue;
    const char *line_end = memchr(at + 1, '\n', (size_t)(end - at - 1));
    size_t length = (size_t)(line_end - at) - (line_end[-1] == ',');
    stitch__json *call;
    RETURN_IF_FAILED(stitch__json_parse(at, length, 0, &call, &t->error));
    stitch_status status = review_call(t, j, call);
    stitch__json_free(call);
    RETURN_IF_FAILED(status);
  }
  return STITCH_OK;
}

/* Loading gave the calls of a retired handler to its successor, so naming it is not enough. */
static stitch_status review_targets(tool *t, const job *j) {
  bool leaves_a_handler = false;
  for (size_t i = 0; i < j->target_count; i++)
    leaves_a_handler |= j->targets[i].version == 0;
  for (size_t i = 0; i < j->to.count && !leaves_a_handler; i++) {
    const char *name = j->targets[i].handler;
    const stitch_handler *handler;
    if (stitch__names_find(&j->written, name) != STITCH__NONE) continue;
    if (stitch_registry_find(t->registry, name, &handler, NULL) == STITCH_OK &&
        handler->flags & STITCH_RETIRED)
      return FAILURE(&t->error, STITCH_INCOMPATIBLE,
                     "%s is retired; to get its calls back, add --to SUCCESSOR=0", name);
    tool_note(t, "--to %s changes nothing, since the program has no such call", j->to.items[i]);
  }
  return STITCH_OK;
}

static stitch_status save(const job *j, stitch_error *error) {
  out_file file;
  RETURN_IF_FAILED(out_file_open(&file, j->output_path, error));
  fwrite(j->text, 1, j->length, file.stream);
  return out_file_commit(&file, error);
}

static int run(tool *t) {
  job *j = t->user;
  if (!j->output_path && !j->is_dry_run)
    return tool_usage_error(t, "give -o OUT.json, which may be the same file, or --dry-run");
  int code = read_targets(t, j);
  if (code != TOOL_OK) return code;
  bool prints_program =
      !j->is_dry_run && (!strcmp(j->output_path, "-") || !strcmp(j->output_path, "/dev/stdout"));
  j->report = prints_program ? stderr : stdout;

  TOOL_TRY(t, tool_open_registry(t, STITCH_SCAN_GUARDED));
  tool_note_refused_files(t);
  if (j->deployment_path) TOOL_TRY(t, target_deployment(t, j));
  stitch_status status = migrate(t, j);
  fflush(j->report);
  TOOL_TRY(t, status);
  TOOL_TRY(t, review_calls(t, j));
  TOOL_TRY(t, review_targets(t, j));
  if (!j->is_dry_run) TOOL_TRY(t, save(j, &t->error));

  fprintf(j->report, "%zu step%s; %s", j->steps, j->steps == 1 ? "" : "s",
          j->is_dry_run ? "a dry run, so nothing was written" : "wrote ");
  if (!j->is_dry_run) terminal_print(j->report, STYLE_PLAIN, j->output_path);
  fputc('\n', j->report);
  return TOOL_OK;
}

int main(int argc, char **argv) {
  job j = {.written_names = {&stitch__default_allocator}};
  const tool_option options[] = {
      {"output", "OUT.json", "the file to write, or - for standard output", 'o',
       .text = &j.output_path},
      {"to", "HANDLER=VERSION",
       "write its calls at an older version; with 0, as\ncalls of its predecessor; may be repeated",
       .list = &j.to},
      {"for", "DEPLOYMENT.json",
       "write for the machine on which\n`ffi-inspect --json` printed this",
       .text = &j.deployment_path},
      {"dry-run", NULL, "print and check the steps, and write nothing", 'n', .flag = &j.is_dry_run},
      {0}};
  tool t = {.name = "ffi-migrate",
            .usage = "PROGRAM.json [--to HANDLER=VERSION]... [OPTION]... -o OUT.json",
            .summary =
                "Upgrades a program to the plugins at hand, or writes it for older ones, and\n"
                "prints each step. After a failure, OUT.json is as it was.\n",
            .examples = "  ffi-migrate model.json -o model.json\n"
                        "  ffi-migrate model.json --to acme.blur=2 -o old.json\n"
                        "  ssh server ffi-inspect --json > server.json\n"
                        "  ffi-migrate model.json --for server.json --dry-run\n",
            .options = options,
            .shared_options = TOOL_PLUGINS,
            .operand = "PROGRAM.json",
            .most_operands = 1,
            .user = &j};
  int code = tool_main(&t, argc, argv, run);
  free_job(&j);
  return code;
}
