#include "tools/common/in_file.h"
#include "tools/common/status.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
  HEAD_BYTES = 4096,
  HUGE_PAGE_BYTES = 2 << 20,
  MAX_WHOLE_BYTES = 256 << 20,
  MAX_STREAM_BYTES = 512 << 20, /* a stream may never end */
  TICK_NS = 10000000,           /* the longest step of the clock that dates files */
};

static stitch_status failed(int cause, stitch_error *error) {
  return FAILURE(error, cause == ENOENT ? STITCH_NOT_FOUND : STITCH_IO_ERROR, "%s",
                 strerror(cause));
}

static stitch_status changed(stitch_error *error) {
  return FAILURE(error, STITCH_IO_ERROR,
                 "the file changed while it was being read; try again when it has been saved");
}

static bool is_same_time(struct timespec a, struct timespec b) {
  return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* A writer can set mtime back, but not ctime. That also moves when a file loses its name to a new
 * one, which leaves its bytes alone. */
static bool is_unchanged(const struct stat *old, const struct stat *now) {
  return old->st_dev == now->st_dev && old->st_ino == now->st_ino && old->st_size == now->st_size &&
         is_same_time(old->st_mtim, now->st_mtim) &&
         (is_same_time(old->st_ctim, now->st_ctim) || old->st_nlink != now->st_nlink);
}

/* After this, whatever write a read could meet moves the times away from those in `opened`. */
static void wait_for_writes(const in_file *file) {
  struct timespec now, last = file->opened.st_ctim;
  clock_gettime(CLOCK_REALTIME, &now);
  double age_ns = 1e9 * (double)(now.tv_sec - last.tv_sec) + (double)(now.tv_nsec - last.tv_nsec);
  if (age_ns >= 0 && age_ns < TICK_NS)
    nanosleep(&(struct timespec){.tv_nsec = TICK_NS - (long)age_ns}, NULL);
  /* A write dates the file as it starts. A read does not wait for its end, but this does. */
  lseek(fileno(file->stream), 0, SEEK_DATA);
}

static stitch_status read_range(const in_file *file, size_t offset, size_t count, char *to,
                                stitch_error *error) {
  for (size_t done = 0; done < count;) {
    ssize_t got = pread(fileno(file->stream), to + done, count - done, (off_t)(offset + done));
    if (got == 0) return changed(error);
    if (got < 0 && errno != EINTR) return failed(errno, error);
    if (got > 0) done += (size_t)got;
  }
  struct stat now;
  if (fstat(fileno(file->stream), &now)) return failed(errno, error);
  return is_unchanged(&file->opened, &now) ? STITCH_OK : changed(error);
}

/* Huge pages spare a large block most of its page faults. */
static void *allocate(size_t bytes) {
  void *block;
  bool is_large = bytes >= HUGE_PAGE_BYTES;
  if (posix_memalign(&block, is_large ? HUGE_PAGE_BYTES : 64, bytes ? bytes : 1)) return NULL;
  if (is_large) madvise(block, bytes - bytes % HUGE_PAGE_BYTES, MADV_HUGEPAGE);
  return block;
}

stitch_status in_file_read(const in_file *file, size_t offset, size_t count, void **out_block,
                           stitch_error *error) {
  *out_block = NULL;
  void *block = allocate(count);
  if (!block) return OUT_OF_MEMORY(error);
  stitch_status status = STITCH_OK;
  if (offset + count > file->loaded)
    status = read_range(file, offset, count, block, error);
  else if (count)
    memcpy(block, file->bytes + offset, count);
  if (status == STITCH_OK)
    *out_block = block;
  else
    free(block);
  return status;
}

stitch_status in_file_check_current(const in_file *file, const char *path, stitch_error *error) {
  struct stat now;
  if (!S_ISREG(file->opened.st_mode)) return STITCH_OK;
  return !stat(path, &now) && is_unchanged(&file->opened, &now) ? STITCH_OK : changed(error);
}

static stitch_status load_stream(in_file *file, stitch_error *error) {
  for (size_t capacity = 1 << 16; !feof(file->stream); capacity *= 2) {
    if (capacity >= MAX_STREAM_BYTES) capacity = MAX_STREAM_BYTES + 1;
    unsigned char *bytes = realloc(file->owned, capacity);
    if (!bytes) return OUT_OF_MEMORY(error);
    file->owned = bytes;
    file->length += fread(bytes + file->length, 1, capacity - file->length, file->stream);
    if (ferror(file->stream)) return failed(errno, error);
    if (file->length > MAX_STREAM_BYTES)
      return FAILURE(error, STITCH_IO_ERROR, "a stream may hold up to 512 MiB; save it to a file");
  }
  file->loaded = file->length;
  return STITCH_OK;
}

static stitch_status load(in_file *file, const char *path, size_t most, stitch_error *error) {
  file->stream = fopen(path, "rbe");
  if (!file->stream || fstat(fileno(file->stream), &file->opened)) return failed(errno, error);
  if (!S_ISREG(file->opened.st_mode)) return load_stream(file, error);
  file->length = (size_t)file->opened.st_size;
  size_t count = file->length < most ? file->length : most;
  if (count > MAX_WHOLE_BYTES)
    return FAILURE(error, STITCH_OUT_OF_RANGE, "it is larger than the limit of 256 MiB");
  wait_for_writes(file);
  RETURN_IF_FAILED(in_file_read(file, 0, count, &file->owned, error));
  file->loaded = count;
  return STITCH_OK;
}

static stitch_status open_and_load(in_file *file, const char *path, size_t most,
                                   stitch_error *error) {
  *file = (in_file){0};
  stitch_status status = load(file, path, most, error);
  file->bytes = file->owned;
  if (status == STITCH_OK) return STITCH_OK;
  in_file_close(file);
  error_prefix(error, "cannot read %s", path);
  return status;
}

stitch_status in_file_open(in_file *file, const char *path, stitch_error *error) {
  return open_and_load(file, path, SIZE_MAX, error);
}

stitch_status in_file_open_head(in_file *file, const char *path, stitch_error *error) {
  return open_and_load(file, path, HEAD_BYTES, error);
}

void in_file_close(in_file *file) {
  if (file->stream) fclose(file->stream);
  free(file->owned);
  *file = (in_file){0};
}

uint64_t little_endian(const unsigned char *bytes, size_t count) {
  uint64_t value = 0;
  while (count)
    value = value << 8 | bytes[--count];
  return value;
}
