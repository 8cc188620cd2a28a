/* One executable on a GPU: its graphs, its pending launches, and what they report. */
#ifndef STITCH_CUDA_RUNNER_H
#define STITCH_CUDA_RUNNER_H

#include "cuda/device.h"
#include "record/recorder.h"

/* The sites before a split, or all of them, as one graph. */
typedef struct stitch__segment {
  uint32_t end;     /* the site that splits, or the number of sites */
  CUgraph source;   /* names the nodes in patches, but never sees those */
  CUgraphExec exec; /* NULL if the segment has no nodes */
} stitch__segment;

typedef struct stitch__cuda_node {
  CUgraphNode handle;
  stitch__object *in_use;    /* a kernel's code, or a host node's snapshot; also while disabled */
  stitch__object *in_source; /* the code that the source graph names */
  uint64_t clusters;         /* the digest of those that a child was instantiated with */
  uint32_t segment;
  bool enabled;
} stitch__cuda_node;

/* What one build made. */
typedef struct stitch__graphs {
  stitch__object object;
  stitch__runner *runner;
  STITCH__VECTOR(stitch__segment) segments;
  stitch__cuda_node *nodes; /* one for each of the command graph's */
  size_t node_count;
} stitch__graphs;

typedef struct stitch__retired {
  stitch__object *object;
  uint64_t launch; /* the last that may use it */
} stitch__retired;

struct stitch__runner {
  stitch__execution *execution;
  stitch__gpu *gpu;
  stitch__graphs *graphs;
  CUdeviceptr placeholder; /* what disabled copies and fills point to */
  CUstream capture_stream;

  uint64_t launched, finished; /* counts of launches */
  CUevent last;                /* follows the latest launch */
  CUstream checked_stream;     /* known to be of our context */
  bool self_ordered; /* the latest launch was of the one graph that the next will launch */
  STITCH__VECTOR(stitch__retired) retired;
  /* `last` may never be reached while the host keeps launching, so this one is left to complete. */
  CUevent fence;
  uint64_t fenced; /* the launch that it follows */

  volatile stitch_error_slot *slots; /* host memory that kernels can write */
  uint32_t *slot_sites;
  size_t slot_count;
  stitch__lock failure_lock; /* guards the earliest failure of a host node */
  _Atomic uint32_t failed_site;
  stitch_status failed_status;
  stitch_error failure;
};

/* The members of stitch__backend. */
stitch_status stitch__cuda_open_runner(stitch__execution *execution, stitch__runner **out_runner,
                                       stitch_error *error);
void stitch__cuda_close_runner(stitch__runner *runner);
stitch_status stitch__cuda_build(stitch__runner *runner, stitch_error *error);
stitch_status stitch__cuda_patch(stitch__runner *runner, uint32_t site, stitch_error *error);
stitch_status stitch__cuda_launch(stitch__runner *runner, void *stream, stitch_error *error);
stitch_status stitch__cuda_finish(stitch__runner *runner, bool block, bool *out_finished,
                                  stitch_error *error);
void stitch__cuda_retire(stitch__runner *runner, stitch__object *object);
stitch_status stitch__cuda_record_fallback(stitch__runner *runner, uint32_t site,
                                           stitch__recorder *recorder, stitch_error *error);
void stitch__cuda_collect(stitch_device *device);

/* node.c: one command as a new node, as a patch of its node, or on a stream. */
stitch_status stitch__node_add(stitch__runner *runner, CUgraph graph, const CUgraphNode *after,
                               size_t after_count, const stitch__command *command, int32_t priority,
                               CUgraphNode *out_node, stitch_error *error);
stitch_status stitch__node_set(stitch__runner *runner, CUgraphExec exec, CUgraphNode node,
                               const stitch__command *command, stitch_error *error);
stitch_status stitch__node_issue(stitch__runner *runner, CUstream stream,
                                 const stitch__command *command, stitch_error *error);

/* emit.c: a graph of the driver's that gets nodes of the command graph. */
typedef struct stitch__destination {
  CUgraph graph;
  CUgraphNode *handles; /* for each node: the driver's that ends when it has, or NULL for none */
  bool is_final;        /* it is never patched, so disabled commands need no nodes */
  bool has_priorities;
  uint64_t node_count, child_count;
} stitch__destination;

/* No split lies among those sites. */
stitch_status stitch__cuda_emit(stitch__runner *runner, stitch__destination *target,
                                uint32_t first_site, uint32_t end_site, stitch_error *error);

/* capture.c: the object of a STITCH__CHILD command. */
typedef struct stitch__child {
  stitch__object object;
  stitch__runner *runner;
  CUgraph graph;
  uint64_t clusters; /* their digest */
} stitch__child;

/* clusters.c: 0 for a graph with none. One that cannot be read still runs, but is never patched. */
#define STITCH__UNKNOWN_CLUSTERS UINT64_MAX
uint64_t stitch__cuda_cluster_digest(stitch__runner *runner, CUgraph graph);

/* host.c: the object of a STITCH__HOST command is the argument of stitch__host_run. */
stitch_status stitch__host_record(stitch__runner *runner, uint32_t site, stitch__recorder *recorder,
                                  stitch_error *error);
void CUDA_CB stitch__host_run(void *snapshot);

/* host_capture.c: a launch into a stream that the host is capturing. */
stitch_status stitch__cuda_join_capture(stitch__runner *runner, CUstream stream,
                                        stitch_error *error);

/* failures.c */
stitch_status stitch__failures_open(stitch__runner *runner, stitch_error *error);
void stitch__failures_close(stitch__runner *runner);
void stitch__failures_note(stitch__runner *runner, uint32_t site, stitch_status status,
                           const stitch_error *error);
bool stitch__failures_seen(const stitch__runner *runner);
/* Reports the earliest, and forgets them all. No launch may be pending. */
stitch_status stitch__failures_report(stitch__runner *runner, stitch_error *error);

#endif
