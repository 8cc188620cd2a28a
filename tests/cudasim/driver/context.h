/* Devices, contexts, streams and the queue of work that has not run yet. */
#ifndef CUDASIM_CONTEXT_H
#define CUDASIM_CONTEXT_H

#include "call.h"

#include <sys/queue.h>

#define DEVICE_MEMORY_BYTES (UINT64_C(8) << 30)

enum {
  MULTIPROCESSORS = 16,
  MAX_THREADS_PER_BLOCK = 1024,
  MAX_BLOCK_DEPTH = 64,
  MAX_GRID_HEIGHT = 65535,
  MAX_THREADS_PER_MULTIPROCESSOR = 2048,
  MAX_BLOCKS_PER_MULTIPROCESSOR = 32,
  DEFAULT_SHARED_BYTES = 48 << 10,
  RESERVED_SHARED_BYTES = 1 << 10,
};

int device_opt_in_shared_bytes(void);
bool device_has_clusters(void);
CUresult device_check(CUdevice device);

/* A vector clock: for each track, the serial of the last operation that is known to come before.
 * Streams beyond TRACKS share tracks, which orders more than it should and so hides races. */
enum { TRACKS = 32 };

struct clock {
  uint64_t serial[TRACKS];
};

static inline void clock_join(struct clock *clock, const struct clock *other) {
  for (int i = 0; i < TRACKS; i++)
    if (clock->serial[i] < other->serial[i]) clock->serial[i] = other->serial[i];
}

typedef LIST(CUgraphNode) node_list;

struct stream {
  struct object object;
  struct clock clock;
  unsigned track;
  bool blocking;
  uint64_t thread; /* of a per-thread stream */
  struct capture *capture;
  node_list tips;      /* what the next captured node depends on */
  uint8_t tip_edge[8]; /* the CUgraphEdgeData of every tip */
};

/* Never freed, so that what outlives it can see that it is destroyed. */
struct context {
  struct object object;
  CUdevice device;
  unsigned references; /* of a primary context */
  bool destroyed;
  CUresult error;
  struct stream legacy;
  LIST(struct stream *) per_thread;
  struct clock all_work, blocking_work;
  LIST_HEAD(, allocation) allocations;
};

struct context *context_current(void);

/* Reports a fault of the device, after which the context is of no more use. */
#define RUIN(context, code, ...) (void)((context)->error = VIOLATION(code, __VA_ARGS__))

void stream_open(struct stream *stream, struct context *context, bool blocking);
void stream_close(struct stream *stream);
bool stream_is_special(CUstream handle);
/* Resolves a handle, and does no more. */
CUresult stream_find(CUstream handle, struct stream **stream);
/* Resolves a handle for a call that puts something into the stream or waits for it. */
CUresult stream_use(CUstream handle, struct stream **stream);
/* Likewise for a launch, which needs the stream's context to be current. */
CUresult stream_use_to_launch(CUstream handle, struct stream **stream);
/* The point after everything that new work in the stream would follow. */
const struct clock *stream_position(struct stream *stream);
void stream_follow(struct stream *stream, const struct clock *clock);

/* Runs what comes before a point, and nothing else. */
void queue_run(const struct clock *point);
/* Likewise, and all later work is known to follow it. */
CUresult queue_wait(const struct clock *point, const struct context *context);
CUresult queue_poll(const struct clock *point, const struct context *context);
bool queue_has_reached(const struct clock *point);
const struct clock *queue_known_to_host(void);

#endif
