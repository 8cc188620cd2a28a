/* Finding each input of the program in the files that were named. */
#include "tools/common/npy.h"
#include "tools/run/run.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_LISTED = 8 };

/* The two options for files differ by one letter. */
static stitch_status hint_at_other_option(stitch_status status, const char *path,
                                          const char *its_suffix, const char *option,
                                          stitch_error *error) {
  const char *suffix = strrchr(path, '.');
  if (status == STITCH_OK || !suffix || strcmp(suffix, its_suffix) != 0) return status;
  size_t used = strlen(error->message);
  snprintf(error->message + used, sizeof error->message - used, "; did you mean %s?", option);
  return status;
}

static stitch_status read_named(job *j, const char *assignment) {
  char name[NAME_CAPACITY];
  const char *path = tool_split_assignment(assignment, name, sizeof name);
  size_t index;
  RETURN_IF_FAILED_IN(find_setting(j, STITCH_PART_INPUTS, name, &index), j->error, "--input %s",
                      assignment);
  j->values[index].path = path;
  stitch_status status = npy_load(path, &j->values[index].host, j->error);
  if (status != STITCH_OK) error_prefix(j->error, "input \"%s\"", name);
  return hint_at_other_option(status, path, ".safetensors", "--inputs FILE", j->error);
}

static stitch_status open_collection(job *j, size_t index) {
  const char *path = j->request->input_files.items[index];
  stitch_status status = safetensors_open(path, &j->files[index], j->error);
  return hint_at_other_option(status, path, ".npy", "--input NAME=FILE", j->error);
}

static stitch_status read_from_collections(job *j, value *input) {
  const tool_list *paths = &j->request->input_files;
  for (size_t i = 0; i < paths->count; i++) {
    if (!safetensors_has(j->files[i], input->item.name)) continue;
    if (input->path)
      return FAILURE(j->error, STITCH_INVALID_ARGUMENT,
                     "input \"%s\" is in both %s and %s; expected it in one", input->item.name,
                     input->path, paths->items[i]);
    input->path = paths->items[i];
    RETURN_IF_FAILED(safetensors_get(j->files[i], input->item.name, &input->host, j->error));
  }
  return STITCH_OK;
}

/* As the program states it, with the names of its dimensions. */
static void print_input(FILE *stream, const stitch_item *input) {
  fprintf(stream, "\"%s\" (%s[", input->name, stitch_dtype_name(input->type.dtype));
  for (int axis = 0; axis < input->type.rank; axis++) {
    if (axis) fputc(',', stream);
    if (input->dims[axis])
      fputs(input->dims[axis], stream);
    else
      fprintf(stream, "%" PRId64, input->type.shape[axis]);
  }
  fputs("])", stream);
}

/* Counts an item of a list, and says whether there is room to print it. */
static bool start_item(FILE *stream, const char *opening, size_t *count) {
  if (*count < MOST_LISTED) fputs(*count ? ", " : opening, stream);
  return (*count)++ < MOST_LISTED;
}

static void end_list(FILE *stream, size_t count) {
  if (count > MOST_LISTED) fprintf(stream, " and %zu more", count - MOST_LISTED);
}

/* An input that is missing is often there under another name. */
static void print_unused_tensors(FILE *stream, const job *j) {
  size_t count = 0, index;
  for (safetensors **file = j->files; *file; file++)
    for (const char *name = NULL; (name = safetensors_next(*file, name));)
      if (stitch_program_find(j->program, STITCH_PART_INPUTS, name, &index, NULL) != STITCH_OK &&
          start_item(stream, "; tensors that no input takes: ", &count))
        fprintf(stream, "\"%s\"", name);
  end_list(stream, count);
}

static stitch_status check_all_given(const job *j) {
  const value *end = j->values + j->input_count;
  size_t missing = 0, count = 0;
  for (const value *input = j->values; input < end; input++)
    missing += !input->path;
  if (!missing) return STITCH_OK;

  *j->error = (stitch_error){0};
  FILE *stream = fmemopen(j->error->message, sizeof j->error->message - 1, "w");
  if (!stream) return OUT_OF_MEMORY(j->error);
  for (const value *input = j->values; input < end; input++)
    if (!input->path &&
        start_item(stream, missing > 1 ? "missing inputs " : "missing input ", &count))
      print_input(stream, &input->item);
  end_list(stream, count);
  fputs("; expected --input NAME=FILE.npy, or a tensor of that name in --inputs FILE.safetensors",
        stream);
  print_unused_tensors(stream, j);
  fclose(stream);
  return STITCH_NOT_FOUND;
}

stitch_status read_inputs(job *j) {
  const tool_list *named = &j->request->inputs, *paths = &j->request->input_files;
  for (size_t i = 0; i < named->count; i++)
    RETURN_IF_FAILED(read_named(j, named->items[i]));

  j->files = calloc(paths->count + 1, sizeof *j->files);
  if (!j->files) return OUT_OF_MEMORY(j->error);
  for (size_t i = 0; i < paths->count; i++)
    RETURN_IF_FAILED(open_collection(j, i));
  for (size_t i = 0; i < j->input_count; i++)
    if (!j->values[i].path) RETURN_IF_FAILED(read_from_collections(j, &j->values[i]));
  return check_all_given(j);
}
