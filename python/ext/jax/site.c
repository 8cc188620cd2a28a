#include "site.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

struct call_site {
  TAILQ_ENTRY(call_site) link;
  stitch_program *program;
  pthread_mutex_t lock;
  site_clone *clones; /* they stay until the site is closed */
  char name[sizeof((site_stats *)0)->name];
};

/* XLA gives a handler no context of its own, so these belong to the process. */
static pthread_mutex_t sites_lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, call_site) sites = TAILQ_HEAD_INITIALIZER(sites);
static pthread_mutex_t gpus_lock = PTHREAD_MUTEX_INITIALIZER;
static stitch_device *gpus[64];

static stitch_status no_memory(stitch_error *error) {
  stitch_fail(error, STITCH_OUT_OF_MEMORY, "out of memory");
  return STITCH_OUT_OF_MEMORY;
}

/* In the primary context, which XLA uses too. */
static stitch_status open_gpu(int ordinal, void *stream, stitch_device **out_gpu,
                              stitch_error *error) {
  char name[24];
  snprintf(name, sizeof name, "cuda:%d", ordinal);
  stitch_device_options options = {sizeof options, .cuda_stream = stream};
  return stitch_device_open(name, &options, out_gpu, error);
}

/* Sites share a device, and with it the loaded code and the state of plugins. */
static stitch_status shared_gpu(int ordinal, stitch_device **out_gpu, stitch_error *error) {
  int most = sizeof gpus / sizeof *gpus;
  if (ordinal < 0 || ordinal >= most)
    return stitch_fail(error, STITCH_OUT_OF_RANGE, "the GPU's ordinal is %d, expected 0 to %d",
                       ordinal, most - 1);
  pthread_mutex_lock(&gpus_lock);
  stitch_status status = gpus[ordinal] ? STITCH_OK : open_gpu(ordinal, NULL, &gpus[ordinal], error);
  *out_gpu = gpus[ordinal];
  pthread_mutex_unlock(&gpus_lock);
  return status;
}

static void free_clone(site_clone *clone) {
  stitch_executable_release(clone->executable);
  stitch_device_release(clone->reader);
  free(clone);
}

/* Of `original`, or else a first executable on `device`. It starts busy. */
static stitch_status add_clone(call_site *site, int ordinal, stitch_executable *original,
                               stitch_device *device, site_clone **out_clone, stitch_error *error) {
  site_clone *clone = malloc(sizeof *clone);
  if (!clone) return no_memory(error);
  *clone = (site_clone){.ordinal = ordinal, .busy = true};
  stitch_status status =
      original ? stitch_executable_clone(original, &clone->executable, error)
               : stitch_executable_create(site->program, device, NULL, &clone->executable, error);
  if (status == STITCH_OK)
    status = stitch_executable_arena_bytes(clone->executable, &clone->arena_bytes, error);
  if (status != STITCH_OK) {
    free_clone(clone);
    return status;
  }
  pthread_mutex_lock(&site->lock);
  site_clone **end = &site->clones;
  while (*end)
    end = &(*end)->next;
  *end = *out_clone = clone;
  pthread_mutex_unlock(&site->lock);
  return STITCH_OK;
}

stitch_status site_take(call_site *site, int ordinal, site_clone **out_clone, stitch_error *error) {
  stitch_executable *original = NULL;
  pthread_mutex_lock(&site->lock);
  site_clone *clone = site->clones;
  for (; clone && (clone->busy || clone->ordinal != ordinal); clone = clone->next)
    if (clone->ordinal == ordinal) original = clone->executable;
  if (clone) clone->busy = true;
  pthread_mutex_unlock(&site->lock);
  *out_clone = clone;
  if (clone) return STITCH_OK;
  stitch_device *gpu = NULL;
  if (!original) TRY(shared_gpu(ordinal, &gpu, error));
  return add_clone(site, ordinal, original, gpu, out_clone, error);
}

void site_give_back(call_site *site, site_clone *clone) {
  pthread_mutex_lock(&site->lock);
  clone->busy = false;
  pthread_mutex_unlock(&site->lock);
}

stitch_status site_open(const char *name, size_t name_length, stitch_program *program,
                        stitch_device *cpu, call_site **out_site, stitch_error *error) {
  call_site *site = malloc(sizeof *site);
  if (!site) {
    stitch_program_release(program);
    return no_memory(error);
  }
  *site = (call_site){.program = program, .lock = PTHREAD_MUTEX_INITIALIZER};
  memcpy(site->name, name, name_length < sizeof site->name ? name_length : sizeof site->name - 1);
  pthread_mutex_lock(&sites_lock);
  TAILQ_INSERT_TAIL(&sites, site, link);
  pthread_mutex_unlock(&sites_lock);
  site_clone *first = NULL;
  stitch_status status = cpu ? add_clone(site, ON_CPU, NULL, cpu, &first, error) : STITCH_OK;
  if (first) site_give_back(site, first);
  if (status == STITCH_OK)
    *out_site = site;
  else
    site_close(site);
  return status;
}

void site_close(void *closed) {
  call_site *site = closed;
  pthread_mutex_lock(&sites_lock);
  TAILQ_REMOVE(&sites, site, link);
  pthread_mutex_unlock(&sites_lock);
  for (site_clone *clone = site->clones, *next; clone; clone = next) {
    next = clone->next;
    free_clone(clone);
  }
  stitch_program_release(site->program);
  pthread_mutex_destroy(&site->lock);
  free(site);
}

const char *site_name(const call_site *site) {
  return site->name;
}

const stitch_program *site_program(const call_site *site) {
  return site->program;
}

stitch_status clone_read(site_clone *clone, void *stream, void *to, const void *from, size_t bytes,
                         stitch_error *error) {
  if (clone->ordinal == ON_CPU) {
    memcpy(to, from, bytes);
    return STITCH_OK;
  }
  if (!clone->reader || clone->reader_stream != stream) {
    stitch_device_release(clone->reader);
    clone->reader = NULL;
    clone->reader_stream = stream;
    TRY(open_gpu(clone->ordinal, stream, &clone->reader, error));
  }
  return stitch_device_copy(clone->reader, to, from, bytes, error);
}

static site_stats describe(call_site *site) {
  site_stats total = {0};
  memcpy(total.name, site->name, sizeof total.name);
  pthread_mutex_lock(&site->lock);
  for (site_clone *clone = site->clones; clone; clone = clone->next) {
    total.clones++;
    stitch_stats stats = {sizeof stats};
    if (clone->busy || stitch_executable_stats(clone->executable, &stats, NULL) != STITCH_OK)
      continue;
    total.own_arenas += clone->owns_arena;
    total.launches += stats.launches;
    total.node_updates += stats.node_updates;
    total.rebuilds += stats.rebuilds;
  }
  pthread_mutex_unlock(&site->lock);
  return total;
}

size_t sites_describe(site_stats *out_stats, size_t room) {
  size_t count = 0;
  pthread_mutex_lock(&sites_lock);
  for (call_site *site = TAILQ_FIRST(&sites); site; site = TAILQ_NEXT(site, link), count++)
    if (count < room) out_stats[count] = describe(site);
  pthread_mutex_unlock(&sites_lock);
  return count;
}
