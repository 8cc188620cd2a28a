#include "tools/inspect/plugins.h"
#include "registry/registry.h"
#include "tools/inspect/handler.h"

#include <unistd.h>

static const char *const state_names[] = {[STITCH_FILE_LOADED] = "loaded",
                                          [STITCH_FILE_DUPLICATE] = "duplicate",
                                          [STITCH_FILE_SHADOWED] = "shadowed",
                                          [STITCH_FILE_REFUSED] = "refused"};

static const stitch_file *file_at(const listing *list, size_t index) {
  if (list->only) return index ? NULL : list->only;
  return stitch_registry_file(list->registry, index);
}

static bool exists(const char *path) {
  return access(path, F_OK) == 0;
}

/* ---- Text ------------------------------------------------------------------------------------ */

static void print_search_path(page *p, const stitch_registry *registry) {
  page_section(p, "Search path", NULL);
  const char *place;
  for (size_t i = 0; (place = stitch__registry_place(registry, i)); i++)
    page_row(p, "%s%s", place, exists(place) ? "" : " (absent)");
}

static void print_plugins(page *p, const listing *list) {
  page_section(p, "Plugins", STITCH_NAMES("NAME", "VERSION", "HANDLERS", "FILE", "PURPOSE"));
  const stitch_file *file;
  bool has_any = false;
  for (size_t i = 0; (file = file_at(list, i)); i++) {
    if (!file->plugin) continue;
    has_any = true;
    page_row(p, "%s", file->plugin->name);
    page_cell(p, "%s", *file->plugin->version ? file->plugin->version : "-");
    page_cell(p, "%zu", STITCH__LENGTH(file->plugin->handlers));
    page_cell(p, "%s", file->path);
    page_cell(p, "%s", file->plugin->doc);
  }
  if (has_any) return;
  page_section(p, NULL, NULL);
  page_row(p, "No plugin was loaded.");
}

static void print_handlers(page *p, const listing *list) {
  page_section(p, "Handlers", STITCH_NAMES("NAME", "VERSION", "CPU", "CUDA", "PURPOSE"));
  const stitch_file *file;
  for (size_t i = 0; (file = file_at(list, i)); i++)
    for (size_t j = 0; file->plugin && file->plugin->handlers[j]; j++) {
      const stitch_handler *handler = file->plugin->handlers[j];
      page_row(p, "%s", handler->name);
      page_cell(p, "%u", handler->version);
      handler_add_hooks(p, handler->cpu);
      handler_add_hooks(p, handler->cuda);
      page_cell(p, "%s%s", handler->flags & STITCH_RETIRED ? "(retired) " : "", handler->doc);
    }
}

static void print_files_not_loaded(page *p, const listing *list) {
  page_section(p, "Not loaded", NULL);
  const stitch_file *file;
  for (size_t i = 0; (file = file_at(list, i)); i++) {
    if (file->plugin) continue;
    page_row(p, "%s", state_names[file->state]);
    page_cell(p, "%s: %s", file->path, file->reason);
  }
}

void plugins_print(page *p, const listing *list) {
  if (!list->only) print_search_path(p, list->registry);
  print_plugins(p, list);
  print_handlers(p, list);
  print_files_not_loaded(p, list);
}

/* ---- JSON ------------------------------------------------------------------------------------ */

static void write_search_path(stitch__writer *out, const stitch_registry *registry) {
  stitch__put_open(out, "search_path", '[', STITCH__MANY_LINES);
  const char *place;
  for (size_t i = 0; (place = stitch__registry_place(registry, i)); i++) {
    stitch__put_open(out, NULL, '{', STITCH__ONE_LINE);
    stitch__put_string(out, "path", place);
    stitch__put_bool(out, "exists", exists(place));
    stitch__put_close(out, '}');
  }
  stitch__put_close(out, ']');
}

static void write_plugin(stitch__writer *out, const stitch_file *file) {
  stitch__put_open(out, NULL, '{', STITCH__MANY_LINES);
  stitch__put_string(out, "name", file->plugin->name);
  stitch__put_string(out, "version", file->plugin->version);
  stitch__put_string(out, "doc", file->plugin->doc);
  stitch__put_string(out, "file", file->path);
  stitch__put_integer(out, "abi_version", file->plugin->abi_version);
  stitch__put_open(out, "warnings", '[', STITCH__ONE_LINE);
  stitch__put_close(out, ']');
  stitch__put_open(out, "handlers", '[', STITCH__MANY_LINES);
  for (const stitch_handler *const *handler = file->plugin->handlers; *handler; handler++)
    handler_write(out, NULL, *handler);
  stitch__put_close(out, ']');
  stitch__put_close(out, '}');
}

void plugins_write(stitch__writer *out, const listing *list) {
  stitch__put_string(out, "stitch_version", stitch_version());
  stitch__put_integer(out, "abi_version", STITCH_ABI_VERSION);
  write_search_path(out, list->registry);
  const stitch_file *file;
  stitch__put_open(out, "plugins", '[', STITCH__MANY_LINES);
  for (size_t i = 0; (file = file_at(list, i)); i++)
    if (file->plugin) write_plugin(out, file);
  stitch__put_close(out, ']');
  stitch__put_open(out, "files", '[', STITCH__MANY_LINES);
  for (size_t i = 0; (file = file_at(list, i)); i++) {
    stitch__put_open(out, NULL, '{', STITCH__ONE_LINE);
    stitch__put_string(out, "path", file->path);
    stitch__put_string(out, "state", state_names[file->state]);
    stitch__put_string(out, "reason", file->reason);
    stitch__put_close(out, '}');
  }
  stitch__put_close(out, ']');
}
