/* A plugin on one device: its state there, and its loaded code. The device keeps an attachment
 * between executables, for as long as a new one could ask for it. */
#ifndef STITCH_RECORD_ATTACHMENT_H
#define STITCH_RECORD_ATTACHMENT_H

#include "record/device.h"

typedef struct stitch__attachment {
  stitch_device *device;
  stitch__plugin *plugin;  /* NULL for the library's own calls */
  stitch_device_info info; /* the device's, or for host nodes that of a CPU with one thread */
  void *state;
  void *code; /* the back end's, under the device's lock */
  size_t users;
  struct stitch__attachment *next;
  /* For host nodes: see deferred.h. */
  stitch__lock lock;
  uint64_t form;
  _Atomic uint64_t form_count;
} stitch__attachment;

/* These need the device entered. */
stitch_status stitch__attach(stitch_device *device, stitch__plugin *plugin, bool for_host_nodes,
                             stitch__attachment **out_attachment, stitch_error *error);
void stitch__detach(stitch__attachment *attachment);
/* Closes those that have no user and whose registry is gone. */
void stitch__close_orphans(stitch_device *device);
void stitch__close_attachments(stitch_device *device);

bool stitch__attachment_serves(const stitch__attachment *attachment, const stitch__plugin *plugin,
                               bool for_host_nodes);

#endif
