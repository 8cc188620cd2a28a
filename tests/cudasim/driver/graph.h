/* Graphs, and the flat form in which they run. */
#ifndef CUDASIM_GRAPH_H
#define CUDASIM_GRAPH_H

#include "work.h"

/* A node depends only on nodes before it. */
struct node {
  struct object object;
  struct graph *graph;
  uint32_t index, dependency_count;
  uint32_t *dependencies;
  struct work *work;
  struct graph *lent_child; /* a copy of its child, with handles, for the caller to read */
  uint64_t seen_at;         /* to find a dependency that is listed twice */
  bool disabled;            /* in an exec */
  bool is_dropped;          /* from a capture's dependencies by hand, so it need not be joined */
};

/* The graphs inside child nodes and execs have no handles. */
struct graph {
  struct object object;
  LIST(struct node *) nodes;
  struct holding *holdings;
  bool is_being_captured, is_lent;
};

struct graph *graph_create(void);
struct graph *graph_copy(const struct graph *graph);
void graph_destroy(struct graph *graph);
CUresult graph_check_nodes(const struct graph *graph, const CUgraphNode *nodes, size_t count);
/* Takes over the work. The dependencies must have been checked. */
CUgraphNode graph_add(struct graph *graph, const CUgraphNode *dependencies, size_t count,
                      const struct work *work);
CUresult work_from_child(struct work *work, CUgraph child);

/* A graph's references to user objects, as a list whose tail its copies share. */
struct holding *holdings_retain(struct holding *holdings);
void holdings_release(struct holding *holdings);

typedef LIST(uint32_t) index_list;

/* A graph with its children spliced in, each between a node that enters it and one that leaves. */
struct schedule {
  size_t references;
  uint32_t count;
  index_list first_dependency, dependencies;
  uint32_t *first_successor, *successors;
  uint32_t *chain; /* nodes with the same number lie on one path */
};

struct schedule *schedule_create(const struct graph *graph);
void schedule_release(struct schedule *schedule);
/* Gives an operation the present work of a graph, in the order of the graph's schedule. */
void schedule_snapshot(struct operation *operation, const struct graph *graph);
void schedule_run(struct operation *operation);

#endif
