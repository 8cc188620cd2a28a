/* Finding each input of the program in the files that were named. */
#include "tools/common/npy.h"
#include "tools/run/run.h"

#include <inttypes.h>
#include <stdlib.h>

static stitch_status read_named(job *j, const char *assignment) {
  char name[NAME_CAPACITY];
  const char *path = tool_split_assignment(assignment, name, sizeof name);
  size_t index;
  RETURN_IF_FAILED_IN(stitch_program_find(j->program, STITCH_INPUTS, name, &index, j->error),
                      j->error, "--input %s", assignment);
  j->values[index].path = path;
  RETURN_IF_FAILED_IN(npy_load(path, &j->values[index].host, j->error), j->error, "input \"%s\"",
                      name);
  return STITCH_OK;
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

static stitch_status check_all_given(const job *j) {
  enum { MOST_LISTED = 8 };
  char list[1024] = "";
  FILE *stream = fmemopen(list, sizeof list - 1, "w");
  if (!stream) return OUT_OF_MEMORY(j->error);
  size_t missing = 0;
  for (const value *input = j->values; input < j->values + j->input_count; input++) {
    if (input->path || missing++ >= MOST_LISTED) continue;
    if (missing > 1) fputs(", ", stream);
    print_input(stream, &input->item);
  }
  if (missing > MOST_LISTED) fprintf(stream, " and %zu more", missing - MOST_LISTED);
  fclose(stream);
  if (!missing) return STITCH_OK;
  return FAILURE(j->error, STITCH_NOT_FOUND,
                 "missing input%s %s; expected --input NAME=FILE.npy, or a tensor of that name in "
                 "--inputs FILE.safetensors",
                 missing > 1 ? "s" : "", list);
}

stitch_status read_inputs(job *j) {
  const tool_list *named = &j->request->inputs, *paths = &j->request->input_files;
  for (size_t i = 0; i < named->count; i++)
    RETURN_IF_FAILED(read_named(j, named->items[i]));

  j->files = calloc(paths->count + 1, sizeof *j->files);
  if (!j->files) return OUT_OF_MEMORY(j->error);
  for (size_t i = 0; i < paths->count; i++)
    RETURN_IF_FAILED(safetensors_open(paths->items[i], &j->files[i], j->error));
  for (size_t i = 0; i < j->input_count; i++)
    if (!j->values[i].path) RETURN_IF_FAILED(read_from_collections(j, &j->values[i]));
  return check_all_given(j);
}
