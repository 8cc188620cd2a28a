/* Finds the PTX text in a code image. */
#include "ptx.h"

struct fatbin_header {
  uint32_t magic;
  uint16_t version, header_size;
  uint64_t size;
};

struct fatbin_entry {
  uint16_t kind, version;
  uint32_t header_size;
  uint64_t size;
  uint32_t compressed_size, reserved[2], target;
};

enum { ENTRY_IS_PTX = 1 };

static const char *from_fatbin(const char *image, int capability, const char **reason) {
  struct fatbin_header header;
  memcpy(&header, image, sizeof header);
  const char *entries = image + header.header_size, *best = NULL;
  uint32_t best_target = 0;
  *reason = "the fatbin has no PTX for this compute capability";
  for (uint64_t at = 0; at + sizeof(struct fatbin_entry) <= header.size;) {
    struct fatbin_entry entry;
    memcpy(&entry, entries + at, sizeof entry);
    const char *payload = entries + at + entry.header_size;
    at += entry.header_size + entry.size;
    if (entry.header_size < sizeof entry || at > header.size) break;
    if (entry.kind != ENTRY_IS_PTX || entry.target > (uint32_t)capability) continue;
    if (entry.compressed_size || !memchr(payload, 0, entry.size)) {
      *reason = "the fatbin's PTX is compressed: build it with nvcc --no-compress";
    } else if (entry.target >= best_target) {
      best = payload;
      best_target = entry.target;
    }
  }
  return best;
}

const char *ptx_from_image(const void *image, int capability, const char **reason) {
  if (strncmp(image, "\x50\xed\x55\xba", 4) == 0) return from_fatbin(image, capability, reason);
  *reason = "the image is a cubin, and the stand-in runs only PTX";
  return strncmp(image, "\177ELF", 4) == 0 ? NULL : image;
}
