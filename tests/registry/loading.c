/* Loading, refusing, and replacing plugin files. */
#include "registry/registry.h"
#include "tests/registry/stage.h"

#include <stdlib.h>

STAGED_SUITE(loading);

static void count_refusals(void *count, const char *message) {
  *(int *)count += strstr(message, ".so was refused: ") != NULL;
}

Test(loading, refuses_each_bad_file_with_its_reason_and_goes_on) {
  put_actor("a/1.so", "future future");
  put_actor("a/2.so", "invalid invalid");
  put_fixture("a/3.so", "libneeded.so", NULL, NULL);
  put_text("a/4.so", "These are words, and there are enough of them to fill a header of ELF.");
  put_actor("a/5.so", "cut");
  cr_assert(!truncate("a/5.so", 5000) && !mkfifo("a/6.so", 0644) && !symlink("gone", "a/7.so"));
  put_actor("a/8.so", "good");
  int logged = 0;
  stitch_registry *registry;
  stitch_registry_options options = {sizeof options, STITCH_NAMES("a"), .log = count_refusals,
                                     .log_user = &logged};
  OK(stitch_registry_open(&options, &registry, &last_error));
  EXPECT_FILE(registry, 0, "a/1.so", REFUSED, "version 99", "version 2");
  EXPECT_FILE(registry, 1, "a/2.so", REFUSED, "\"invalid.value\"", "neither");
  EXPECT_FILE(registry, 2, "a/3.so", REFUSED, "stitch_plugin_entry");
  EXPECT_FILE(registry, 3, "a/4.so", REFUSED, "ELF");
  EXPECT_FILE(registry, 4, "a/5.so", REFUSED, "cut short", "5000 bytes");
  EXPECT_FILE(registry, 5, "a/6.so", REFUSED, "not a regular file");
  EXPECT_FILE(registry, 6, "a/7.so", REFUSED, "link");
  EXPECT_LOADED(registry, 7, "a/8.so");
  cr_assert_eq(logged, 7);
  cr_assert(is_loaded("a/8.so") && !is_loaded("a/3.so"));
  stitch_registry_release(registry);
}

Test(loading, plugins_that_export_one_symbol_each_call_their_own) {
  put_actor("a/1.so", "one acts 1");
  put_actor("a/2.so", "two acts 2");
  stitch_registry *registry = SCAN(0, "a");
  cr_assert_str_eq(value_of(handler_of(registry, "one.value")), "1");
  cr_assert_str_eq(value_of(handler_of(registry, "two.value")), "2");
  stitch_registry_release(registry);
}

Test(loading, names_a_missing_library_or_symbol_and_loads_once_it_is_there) {
  put_fixture("a/needy.so", "needy.so", NULL, NULL);
  stitch_registry *no_library = SCAN(0, "a");
  EXPECT_FILE(no_library, 0, "a/needy.so", REFUSED, "libneeded.so");
  cr_assert(!mkdir("a/lib", 0755));
  put_fixture("a/lib/libneeded.so", "libneeded.so", "needed_answer", "wanted_answer");
  stitch_registry *no_symbol = SCAN(0, "a");
  EXPECT_FILE(no_symbol, 0, "a/needy.so", REFUSED, "needed_answer");
  put_fixture("a/lib/libneeded.so", "libneeded.so", NULL, NULL);
  stitch_registry *mended = SCAN(0, "a");
  cr_assert_str_eq(value_of(handler_of(mended, "needy.value")), "42");
  stitch_registry_release(no_library);
  stitch_registry_release(no_symbol);
  stitch_registry_release(mended);
}

Test(loading, a_rescan_gets_the_file_that_replaced_a_loaded_one) {
  const char *const scripts[] = {"p acts 0", "p acts 1", "p acts 2", "p acts 3"};
  stitch_registry *registries[STITCH__COUNT(scripts)];
  for (size_t i = 0; i < STITCH__COUNT(scripts); i++) {
    put_actor("a/p.so", scripts[i]);
    registries[i] = SCAN(i % 2 ? STITCH_SCAN_GUARDED : 0, "a");
  }
  stitch_registry *unchanged = SCAN(0, "a");
  cr_assert_eq(handler_of(unchanged, "p.value")->name, handler_of(registries[3], "p.value")->name);
  stitch_registry_release(unchanged);
  for (size_t i = 0; i < STITCH__COUNT(scripts); i++) {
    cr_assert_str_eq(value_of(handler_of(registries[i], "p.value")), strrchr(scripts[i], ' ') + 1);
    stitch_registry_release(registries[i]);
  }
}

/* It outlives its registry and its program. */
static stitch_executable *executable_of(stitch_device *device, const char *handler) {
  stitch_registry *registry = SCAN(0, "a");
  stitch_program *program;
  stitch_executable *executable;
  OK(stitch_program_create(registry, &program, &last_error));
  OK(stitch_program_add_call(program, STITCH_CALL(handler), &last_error));
  OK(stitch_executable_create(program, device, NULL, &executable, &last_error));
  stitch_registry_release(registry);
  stitch_program_release(program);
  return executable;
}

Test(loading, live_executables_keep_the_code_that_was_replaced) {
  stitch_device *device;
  OK(stitch_device_open("cpu", NULL, &device, &last_error));
  put_actor("a/p.so", "p fails old-code");
  stitch_executable *before = executable_of(device, "p.value");
  put_actor("a/p.so", "p fails new-code");
  stitch_executable *after = executable_of(device, "p.value");
  FAILS(stitch_executable_launch(before, NULL, &last_error), STITCH_FAILED, "old-code");
  FAILS(stitch_executable_launch(after, NULL, &last_error), STITCH_FAILED, "new-code");
  stitch_executable_release(before);
  stitch_executable_release(after);
  stitch_device_release(device);
}

Test(loading, origin_is_the_real_files_directory_also_after_a_replacement) {
  put_actor("a/p.so", "p");
  stitch_registry *before = SCAN(0, "a");
  cr_assert(!mkdir("a/lib", 0755) && !symlink("../a/p.so", "b/link.so"));
  put_fixture("a/lib/libneeded.so", "libneeded.so", NULL, NULL);
  put_fixture("a/p.so", "needy.so", NULL, NULL);
  for (const char *const *place = STITCH_NAMES("a", "b"); *place; place++) {
    stitch_registry *after = SCAN(0, *place);
    cr_assert_str_eq(value_of(handler_of(after, "needy.value")), "42");
    stitch_registry_release(after);
  }
  stitch_registry_release(before);
}

Test(loading, a_refused_file_hides_the_older_release_further_on) {
  put_text("a/one.so", "damaged");
  put_actor("b/one.so", "first");
  put_text("a/libtwo-2.0.so", "damaged");
  put_actor("b/other.so", "two");
  put_actor("a/x.so", "three future");
  put_actor("b/y.so", "three");
  stitch_registry *registry = SCAN(0, "a", "b");
  EXPECT_FILE(registry, 3, "b/one.so", SHADOWED, "a/one.so", "ELF");
  EXPECT_FILE(registry, 4, "b/other.so", SHADOWED, "a/libtwo-2.0.so");
  EXPECT_FILE(registry, 5, "b/y.so", SHADOWED, "a/x.so", "version 99");
  const stitch_handler *handler;
  FAILS(stitch_registry_find(registry, "first.value", &handler, &last_error), STITCH_NOT_FOUND,
        "a/one.so", "ELF");
  stitch_registry_release(registry);
}

Test(loading, a_mere_library_a_backup_and_another_plugin_hide_nothing) {
  put_fixture("a/libp.so", "libneeded.so", NULL, NULL);
  put_actor("a/p.so.bak", "p");
  put_text("a/p2.so", "damaged");
  put_actor("b/p.so", "p");
  stitch_registry *registry = SCAN(0, "a", "b");
  EXPECT_LOADED(registry, 3, "b/p.so");
  stitch_registry_release(registry);
}

Test(loading, lists_a_file_that_only_resembles_a_plugin_unless_it_is_in_use) {
  const char *const *names = STITCH_NAMES("a/A.SO", "a/b.xla.json.txt", "a/c.dylib", "a/libd.so.1");
  for (const char *const *name = names; *name; name++)
    put_actor(*name, "d");
  put_text("a/notes.source", "no plugin");
  put_actor("a/libe.so.1.0", "e");
  cr_assert(!symlink("libe.so.1.0", "a/libe.so") && !mkdir("a/libe.so.d", 0755));
  stitch_registry *registry = SCAN(0, "a");
  for (size_t i = 0; names[i]; i++)
    EXPECT_FILE(registry, i, names[i], REFUSED, "rename it");
  EXPECT_LOADED(registry, 4, "a/libe.so");
  cr_assert_null(stitch_registry_file(registry, 5));
  const stitch_handler *handler;
  FAILS(stitch_registry_find(registry, "d.value", &handler, &last_error), STITCH_NOT_FOUND,
        "libd.so.1");
  stitch_registry_release(registry);
}

Test(loading, a_retained_plugin_outlives_its_registry) {
  put_actor("a/p.so", "p acts 7");
  stitch_registry *registry = SCAN(0, "a");
  const stitch__handler *handler = stitch__registry_handler(registry, "p.value");
  stitch__plugin_retain(handler->plugin);
  cr_assert_not(stitch__plugin_is_orphan(handler->plugin));
  stitch_registry_release(registry);
  cr_assert(stitch__plugin_is_orphan(handler->plugin));
  cr_assert_str_eq(value_of(&handler->descriptor), "7");
  cr_assert_str_eq(stitch__plugin_path(handler->plugin), "a/p.so");
  stitch__plugin_release(handler->plugin);
}

typedef struct budget {
  int until_failure, live;
} budget;

static void *allocate_from(void *user, size_t bytes, size_t alignment) {
  budget *b = user;
  void *memory;
  if (b->until_failure-- == 0 || posix_memalign(&memory, alignment, bytes)) return NULL;
  b->live++;
  return memory;
}

static void free_to(void *user, void *memory) {
  ((budget *)user)->live--;
  free(memory);
}

Test(loading, survives_every_failed_allocation) {
  put_actor("a/1.so", "clash acts 1");
  put_actor("a/2.so", "clash acts 2");
  put_actor("a/3.so", "invalid invalid");
  put_actor("a/4.so", "good");
  put_actor("b/5.so", "good acts 5");
  /* The bundled plugins add descriptors with every kind of part. */
  const char *const *paths = STITCH_NAMES("a", "b", getenv("STITCH_PLUGIN_PATH"));
  for (int allowed = 0;; allowed++) {
    budget b = {allowed};
    stitch_registry *registry = NULL;
    stitch_registry_options options = {sizeof options, paths,
                                       .allocator = {allocate_from, free_to, &b}};
    stitch_status status = stitch_registry_open(&options, &registry, &last_error);
    stitch_registry_release(registry);
    cr_assert_eq(b.live, 0);
    cr_assert_eq(status, b.until_failure < 0 ? STITCH_OUT_OF_MEMORY : STITCH_OK, "%s",
                 last_error.message);
    if (status == STITCH_OK) break;
  }
}

Test(loading, refuses_bad_arguments) {
  stitch_registry *registry;
  stitch_registry_options options = {0};
  FAILS(stitch_registry_open(NULL, NULL, &last_error), STITCH_INVALID_ARGUMENT, "out_registry");
  FAILS(stitch_registry_open(&options, &registry, &last_error), STITCH_INVALID_ARGUMENT, "`size`");
  options = (stitch_registry_options){sizeof options, .flags = 1 << 20};
  FAILS(stitch_registry_open(&options, &registry, &last_error), STITCH_UNSUPPORTED, "0x100000");
  options = (stitch_registry_options){sizeof options, .allocator = {allocate_from}};
  FAILS(stitch_registry_open(&options, &registry, &last_error), STITCH_INVALID_ARGUMENT, "`free`");
  options = (stitch_registry_options){
      sizeof options,
      .plugins = STITCH_LIST(stitch_plugin, STITCH_PLUGIN("p"), STITCH_PLUGIN("p"))};
  FAILS(stitch_registry_open(&options, &registry, &last_error), STITCH_INVALID_ARGUMENT, "\"p\"");
  options.plugins = STITCH_LIST(stitch_plugin, STITCH_PLUGIN("p"), STITCH_PLUGIN(""));
  FAILS(stitch_registry_open(&options, &registry, &last_error), STITCH_INVALID_ARGUMENT,
        "linked plugin 1");
  cr_assert_eq(stitch_registry_open(&options, &registry, NULL), STITCH_INVALID_ARGUMENT);
}
