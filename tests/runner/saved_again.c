/* Files that are saved again between two reads, or in the middle of one. */
#include "tests/runner/common.h"
#include "tests/runner/folder.h"
#include "tools/common/checkpoint.h"
#include "tools/common/npy.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>

TestSuite(saved_again, .init = enter_directory, .fini = remove_directory);

enum { BYTES = 1 << 22 };
static unsigned char data[BYTES];
static host_tensor tensor;

/* The tensors "a" and "b", with every byte `fill`. The mode "r+" writes over the old bytes. */
static void save_pair(const char *path, const char *mode, int fill) {
  char header[256] = {0};
  header[0] = (char)sprintf(header + 8,
                            "{\"a\":{\"dtype\":\"U8\",\"shape\":[%d],\"data_offsets\":[0,%d]},"
                            "\"b\":{\"dtype\":\"U8\",\"shape\":[%d],\"data_offsets\":[%d,%d]}}",
                            BYTES, BYTES, BYTES, BYTES, 2 * BYTES);
  FILE *file = fopen(path, mode);
  fwrite(header, 1, 8 + strlen(header + 8), file);
  memset(data, fill, BYTES);
  fwrite(data, 1, BYTES, file);
  fwrite(data, 1, BYTES, file);
  cr_assert_eq(fclose(file), 0);
}

static int take_fill(void) {
  const unsigned char *bytes = tensor.data;
  int fill = bytes[0];
  cr_assert(tensor.bytes == BYTES && !memcmp(bytes, bytes + 1, BYTES - 1), "a mix of two saves");
  host_tensor_free(&tensor);
  return fill;
}

Test(saved_again, what_was_read_stays_and_what_was_not_is_an_error) {
  enum { REWRITTEN, WRITTEN_OVER, DATED_BACK, EMPTIED, WAYS };
  for (int way = 0; way < WAYS; way++) {
    save_pair("w.safetensors", "w", 1);
    struct stat old;
    cr_assert_eq(stat("w.safetensors", &old), 0);
    safetensors *file;
    OK(safetensors_open("w.safetensors", &file, &last_error));
    OK(safetensors_get(file, "a", &tensor, &last_error));

    save_pair("w.safetensors", way == REWRITTEN ? "w" : "r+", 2);
    if (way == DATED_BACK)
      cr_assert_eq(
          utimensat(AT_FDCWD, "w.safetensors", (struct timespec[]){old.st_atim, old.st_mtim}, 0),
          0);
    if (way == EMPTIED) cr_assert_eq(truncate("w.safetensors", 0), 0);
    cr_assert_eq(take_fill(), 1);
    FAILS(safetensors_get(file, "b", &tensor, &last_error), STITCH_IO_ERROR, "w.safetensors",
          "changed");
    safetensors_close(file);
  }
}

Test(saved_again, a_file_that_is_replaced_by_a_rename_is_read_to_its_end) {
  save_pair("w.safetensors", "w", 1);
  safetensors *file;
  OK(safetensors_open("w.safetensors", &file, &last_error));
  OK(safetensors_check_current(file, &last_error));
  save_pair("new", "w", 2);
  cr_assert_eq(rename("new", "w.safetensors"), 0);
  OK(safetensors_get(file, "b", &tensor, &last_error));
  cr_assert_eq(take_fill(), 1);
  FAILS(safetensors_check_current(file, &last_error), STITCH_IO_ERROR, "w.safetensors");
  safetensors_close(file);
}

/* The second shard is a pipe, which opens only when the reader is past the first. */
static void *save_both_shards(void *unused) {
  FILE *pipe = fopen("2", "w");
  save_pair("new", "w", 2);
  rename("new", "1");
  save_pair("2", "w", 2);
  fclose(pipe);
  return unused;
}

Test(saved_again, a_save_that_overtakes_the_reader_gives_no_mix_of_shards) {
  FILE *index = fopen("index.json", "w");
  fputs("{\"weight_map\": {\"a\": \"1\", \"b\": \"2\"}}", index);
  cr_assert(fclose(index) == 0 && mkfifo("2", 0600) == 0);
  save_pair("1", "w", 1);
  pthread_t saver;
  cr_assert_eq(pthread_create(&saver, NULL, save_both_shards, NULL), 0);
  checkpoint *c;
  FAILS(checkpoint_open("index.json", &c, &last_error), STITCH_IO_ERROR,
        "index.json: 1: ", "changed");
  pthread_join(saver, NULL);
}

typedef struct writer {
  const char *path;
  off_t offset;
  size_t count;
  const char *fills;
  atomic_bool stops;
  pthread_t thread;
} writer;

/* Writes over a range again and again, with pauses of many lengths. */
static void *write_over(void *user) {
  writer *w = user;
  int file = open(w->path, O_WRONLY);
  for (unsigned round = 0; !w->stops; round++) {
    memset(data, w->fills[round % 2], w->count);
    if (pwrite(file, data, w->count, w->offset) < 0) break;
    usleep(round % 7 * 4000);
  }
  close(file);
  return NULL;
}

Test(saved_again, a_read_that_races_with_writes_gives_one_save_or_an_error, .timeout = 120) {
  FILE *file = fopen("x.npy", "w");
  npy_write(file, &(host_tensor){{STITCH_U8, 1, {BYTES}}, data, BYTES});
  writer w = {"x.npy", ftell(file) - BYTES, BYTES, "12"};
  cr_assert(fclose(file) == 0 && pthread_create(&w.thread, NULL, write_over, &w) == 0);
  for (int whole = 0, refused = 0; whole < 20 || refused < 20;) {
    if (npy_load("x.npy", 0, &tensor, &last_error) == STITCH_OK) {
      take_fill();
      whole++;
    } else {
      cr_assert(strstr(last_error.message, "x.npy: the file changed"), "%s", last_error.message);
      refused++;
    }
  }
  w.stops = true;
  pthread_join(w.thread, NULL);
}

Test(saved_again, a_program_that_is_written_over_while_it_loads_is_an_error, .timeout = 120) {
  FILE *file = fopen("p.json", "w");
  fprintf(file, "%*s", BYTES, "{\"stitch\": 1}");
  writer w = {"p.json", 0, 1, " \n"};
  cr_assert(fclose(file) == 0 && pthread_create(&w.thread, NULL, write_over, &w) == 0);
  fixture f;
  fixture_open(&f, "cpu", NULL);
  stitch_program *program;
  while (stitch_program_load(f.registry, "p.json", NULL, &program, &last_error) == STITCH_OK)
    stitch_program_release(program);
  cr_assert(strstr(last_error.message, "p.json: the file changed"), "%s", last_error.message);
  w.stops = true;
  pthread_join(w.thread, NULL);
  fixture_close(&f);
}
