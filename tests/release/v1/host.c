/* A host of the first release, which calls each of its functions: host PLUGIN.so DEVICE. It is
 * built against the headers beside it, and is never edited. */
#include <stitch/stitch.h>

#include <stdlib.h>
#include <string.h>

static stitch_error error;

static void expect(bool holds, const char *what) {
  if (holds) return;
  fprintf(stderr, "%s: %s\n", what, error.message);
  exit(1);
}

#define EXPECT(condition) expect(condition, #condition)
#define OK(function, ...) expect(stitch_##function(__VA_ARGS__, &error) == STITCH_OK, #function)

static bool count_bytes(void *user, const char *text, size_t length) {
  (void)text;
  *(size_t *)user += length;
  return true;
}

static stitch_program *build(stitch_registry *registry) {
  static const char saved[] = "{\"stitch\": 1, \"inputs\": [{\"name\": \"a\", \"type\": "
                              "\"f32[2]\"}], \"calls\": [{\"handler\": "
                              "\"first.affine\", \"args\": [\"a\"], \"results\": [\"b\"], "
                              "\"attrs\": {\"factor\": 2}}], \"outputs\": [\"b\"]}";
  stitch_program *inner, *program;
  OK(program_parse, registry, saved, strlen(saved), NULL, &inner);
  OK(program_create, registry, &program);
  OK(program_add_dim, program, "n", 8);
  OK(program_add_param, program, &(stitch_attr)STITCH_FLOAT("gain", 1));
  OK(program_push_scope, program, STITCH_PAIRS({"role", "data"}));
  OK(program_add_input, program, "x", "f32[n,2]", 0);
  OK(program_pop_scope, program);
  OK(program_add_slice, program, "last", "x", 0, "-1:");
  OK(program_add_reshape, program, "flat", "last", "[-1]");
  OK(program_inline, program, inner, "inner/", STITCH_NAMES("flat"), STITCH_NAMES("h"));
  OK(program_add_call, program,
     STITCH_CALL("first.affine", STITCH_NAMES("h"), STITCH_NAMES("y"),
                 STITCH_VALUES(STITCH_PARAM("gain", "gain"))));
  OK(program_add_output, program, "y");
  OK(program_set_metadata, program, NULL, STITCH_PAIRS({"made", "early"}));
  stitch_program_release(inner);
  return program;
}

static stitch_program *through_a_file(stitch_registry *registry, stitch_program *program) {
  size_t bytes = 0, index;
  OK(program_write, program, count_bytes, &bytes, NULL);
  OK(program_save, program, "saved.json",
     STITCH_STRUCT(stitch_format_options, (stitch_target[]){{"first.affine", 1}, {0}}));
  stitch_program_release(program);
  OK(program_load, registry, "saved.json", NULL, &program);
  stitch_item item = {sizeof item};
  OK(program_find, program, STITCH_PART_INPUTS, "x", &index);
  OK(program_item, program, STITCH_PART_INPUTS, index, &item);
  EXPECT(bytes > 0 && item.type.shape[0] == 8 && !strcmp(item.dims[0], "n") &&
         !strcmp(item.metadata->value, "data"));
  EXPECT(stitch_program_count(program, STITCH_PART_CALLS) == 2 &&
         !strcmp(stitch_program_metadata(program, NULL)->key, "made"));
  return program;
}

static void launch(stitch_device *device, stitch_executable *executable) {
  float values[4] = {1, 2, 3, 4};
  DLTensor x = {NULL,
                stitch_device_describe(device)->device,
                2,
                {kDLFloat, 32, 1},
                (int64_t[]){2, 2}},
           y = x;
  stitch_type type;
  size_t arena_bytes;
  void *arena;
  OK(executable_set_dim, executable, 0, 2);
  OK(executable_output_type, executable, 0, &type);
  OK(executable_arena_bytes, executable, &arena_bytes);
  y.ndim = type.rank, y.shape = type.shape;
  OK(device_allocate, device, sizeof values, &x.data);
  OK(device_allocate, device, stitch_bytes(&y), &y.data);
  OK(device_allocate, device, arena_bytes, &arena);
  OK(device_copy, device, x.data, values, sizeof values);
  OK(executable_bind_input, executable, 0, &x);
  OK(executable_bind_output, executable, 0, &y);
  OK(executable_bind_arena, executable, arena, arena_bytes);
  OK(executable_prepare, executable);
  OK(executable_set_param, executable, 0, &(stitch_attr)STITCH_FLOAT("gain", 10));
  OK(executable_verify, executable);
  OK(executable_launch, executable, NULL);
  OK(executable_wait, executable);
  bool finished;
  OK(executable_poll, executable, &finished);
  OK(device_copy, device, values, y.data, stitch_bytes(&y));
  EXPECT(finished && values[0] == 65.5F && values[1] == 85.5F);
  stitch_device_free(device, x.data);
  stitch_device_free(device, y.data);
  stitch_device_free(device, arena);
}

static void invoke(stitch_registry *registry) {
  stitch_device *cpu;
  OK(device_open, "cpu", STITCH_STRUCT(stitch_device_options, .threads = 1), &cpu);
  float in = 3, out = 0;
  DLTensor x = {&in, {kDLCPU, 0}, 0, {kDLFloat, 32, 1}}, y = x;
  y.data = &out;
  OK(invoke, registry, cpu, "first.affine", STITCH_TENSORS(&x), STITCH_TENSORS(&y), NULL);
  EXPECT(out == 3.5F);
  EXPECT(stitch_invoke(registry, cpu, "first.absent", NULL, NULL, NULL, NULL) == STITCH_NOT_FOUND);
  stitch_device_release(cpu);
}

int main(int argc, char **argv) {
  EXPECT(argc == 3 && stitch_version()[0]);
  stitch_registry *registry;
  const stitch_handler *handler;
  OK(registry_open, STITCH_STRUCT(stitch_registry_options, STITCH_NAMES(argv[1])), &registry);
  OK(registry_find, registry, "first.affine", &handler);
  EXPECT(handler->version == 2 && stitch_registry_file(registry, 0)->state == STITCH_FILE_LOADED);
  invoke(registry);

  stitch_program *program = through_a_file(registry, build(registry));
  stitch_device *device;
  stitch_executable *original, *clone;
  OK(device_open, argv[2], NULL, &device);
  OK(executable_create, program, device, STITCH_STRUCT(stitch_executable_options, STITCH_SERIAL),
     &original);
  OK(executable_clone, original, &clone);
  launch(device, clone);
  stitch_stats stats = {sizeof stats};
  stitch_entry entry;
  const char *reason;
  OK(executable_stats, clone, &stats);
  OK(executable_explain, clone, 0, &entry, &reason);
  EXPECT(stats.calls == 2 && stats.edges == 1 &&
         (entry == STITCH_ENTRY_RECORDED) == !strcmp(argv[2], "cpu"));

  stitch_executable_release(original);
  stitch_executable_release(clone);
  stitch_device_release(device);
  stitch_program_release(program);
  stitch_registry_release(registry);
  return 0;
}
