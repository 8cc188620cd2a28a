#include "record/attachment.h"
#include "base/status.h"

bool stitch__attachment_serves(const stitch__attachment *attachment, const stitch__plugin *plugin,
                               bool for_host_nodes) {
  bool is_on_host =
      attachment->info.device.device_type != attachment->device->info.device.device_type;
  return attachment->plugin == plugin && is_on_host == for_host_nodes;
}

static void close_attachment(stitch__attachment *attachment) {
  stitch_device *device = attachment->device;
  if (attachment->code) device->ops->unload_code(attachment);
  if (attachment->plugin) {
    const stitch_plugin *plugin = stitch__plugin_descriptor(attachment->plugin);
    if (plugin->close_device) plugin->close_device(plugin->data, attachment->state);
    stitch__plugin_release(attachment->plugin);
  }
  stitch__free(&device->allocator, attachment);
}

static void close_unreachable(stitch_device *device) {
  for (stitch__attachment **link = &device->attachments, *attachment; (attachment = *link);) {
    if (!attachment->users && attachment->plugin && stitch__plugin_is_orphan(attachment->plugin)) {
      *link = attachment->next;
      close_attachment(attachment);
    } else {
      link = &attachment->next;
    }
  }
}

static stitch_status open_state(stitch__attachment *attachment, stitch_error *error) {
  const stitch_plugin *plugin = stitch__plugin_descriptor(attachment->plugin);
  if (!plugin->open_device) return STITCH_OK;
  error->message[0] = '\0';
  stitch_status status =
      plugin->open_device(plugin->data, &attachment->info, &attachment->state, error);
  if (status == STITCH_OK) return STITCH_OK;
  status = stitch__hook_failed(status, "open_device", error);
  stitch__prefix(error, "plugin %s on %s", plugin->name, attachment->info.name);
  return status;
}

static stitch_status open_attachment(stitch_device *device, stitch__plugin *plugin,
                                     bool for_host_nodes, stitch_error *error) {
  static const stitch_device_info host = {sizeof host, "cpu", {kDLCPU, 0}, .threads = 1};
  stitch__attachment *attachment = STITCH__NEW(&device->allocator, stitch__attachment, 1);
  if (!attachment) return STITCH__NO_MEMORY(error);
  *attachment = (stitch__attachment){device, plugin, for_host_nodes ? host : device->info,
                                     .next = device->attachments};
  stitch_status status = plugin ? open_state(attachment, error) : STITCH_OK;
  if (status != STITCH_OK) {
    stitch__free(&device->allocator, attachment);
    return status;
  }
  if (plugin) stitch__plugin_retain(plugin);
  device->attachments = attachment;
  return STITCH_OK;
}

stitch_status stitch__attach(stitch_device *device, stitch__plugin *plugin, bool for_host_nodes,
                             stitch__attachment **out_attachment, stitch_error *error) {
  stitch__lock_acquire(&device->lock);
  close_unreachable(device);
  stitch__attachment *found = device->attachments;
  while (found && !stitch__attachment_serves(found, plugin, for_host_nodes))
    found = found->next;
  stitch_status status = found ? STITCH_OK : open_attachment(device, plugin, for_host_nodes, error);
  if (status == STITCH_OK) {
    *out_attachment = found ? found : device->attachments;
    (*out_attachment)->users++;
  }
  stitch__lock_release(&device->lock);
  return status;
}

void stitch__detach(stitch__attachment *attachment) {
  stitch_device *device = attachment->device;
  stitch__lock_acquire(&device->lock);
  attachment->users--;
  stitch__lock_release(&device->lock);
}

void stitch__close_orphans(stitch_device *device) {
  stitch__lock_acquire(&device->lock);
  close_unreachable(device);
  stitch__lock_release(&device->lock);
}

void stitch__close_attachments(stitch_device *device) {
  for (stitch__attachment *attachment; (attachment = device->attachments);) {
    device->attachments = attachment->next;
    close_attachment(attachment);
  }
}
