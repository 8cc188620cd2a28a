/* ffi-run: what was asked for, and the steps that carry it out. */
#ifndef TOOLS_RUN_RUN_H
#define TOOLS_RUN_RUN_H

#include "tools/common/out_file.h"
#include "tools/common/safetensors.h"
#include "tools/common/status.h"
#include "tools/common/tool.h"

typedef struct request {
  tool_list inputs, input_files, params, dims;
  const char *output_dir, *schedule, *stats_path, *trace_path;
  int64_t repeat;
  bool eager, small_arena, strict, verify, save_mutated;
} request;

/* An input or an output of the program. */
typedef struct value {
  stitch_item item;
  const char *path; /* of an input's file */
  host_tensor host; /* an input as it was read; after the run, a result */
  void *buffer;     /* on the device; NULL for an input that the CPU reads in place */
} value;

typedef struct job {
  const request *request;
  stitch_device *device;
  stitch_error *error;
  stitch_program *program;
  stitch_executable *executable;
  safetensors **files; /* one for each of request->input_files */
  value *values;       /* the inputs, then the outputs */
  size_t input_count, value_count;
} job;

/* Room for the NAME of a NAME=VALUE. */
enum { NAME_CAPACITY = 4096 };

static inline bool is_on_cpu(const job *j) {
  return stitch_device_describe(j->device)->device.device_type == kDLCPU;
}

/* execute.c: all the steps, for a request whose syntax has been checked. */
stitch_status execute(tool *t, const request *r);

/* settings.c */
/* As stitch_program_find. A name of another kind gets the option that sets it. */
stitch_status find_setting(const job *j, stitch_part part, const char *name, size_t *out_index);
/* --set and --dim, once the inputs are bound. */
stitch_status apply_settings(job *j);

/* inputs.c: fills `host` and `path` of each input. */
stitch_status read_inputs(job *j);

/* values.c */
stitch_status list_values(job *j);
stitch_status bind_inputs(job *j);
stitch_status bind_outputs(job *j);
/* The outputs, and with --save-mutated the mutated inputs. */
bool is_result(const job *j, const value *v);
stitch_status fetch_results(job *j);
void free_values(job *j);

/* output_dir.c */
stitch_status make_directories(const char *path, stitch_error *error);
/* Writes and closes DIRECTORY/NAME.npy, which the caller commits or discards. */
stitch_status stage_result(const char *directory, const value *v, out_file *file,
                           stitch_error *error);

/* summary.c */
void print_summary(const char *name, const host_tensor *tensor);

#endif
