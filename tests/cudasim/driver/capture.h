/* Stream capture. */
#ifndef CUDASIM_CAPTURE_H
#define CUDASIM_CAPTURE_H

#include "graph.h"

struct capture {
  uint64_t id, thread;
  CUstreamCaptureMode mode;
  struct graph *graph;
  LIST(struct stream *) streams; /* the origin first */
  bool spoiled;
  LIST_ENTRY(capture) others;
};

CUresult capture_check_unsafe_call(void);
/* Refuses a call that a capturing stream does not allow. */
CUresult capture_forbid(const struct stream *stream);
/* Spoils the captures that have a stream, or a blocking one, in a context. Returns whether any has.
 */
bool capture_spoil_all(const struct context *context, bool only_blocking);
struct capture *capture_find(uint64_t id);
void capture_add(struct stream *stream, const struct work *work);
/* Makes a stream depend on nodes of a capture, which it thereby joins. */
void capture_follow(struct capture *capture, struct stream *stream, const CUgraphNode *nodes,
                    size_t count);
void capture_abandon(struct stream *stream);

#endif
