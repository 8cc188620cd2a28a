/* How many threads this process can keep running. */
#ifndef STITCH_CPU_QUOTA_H
#define STITCH_CPU_QUOTA_H

#include <stddef.h>

/* The CPUs of this thread's affinity mask, or fewer if a cgroup's quota says so; at least 1.
 * `root` goes before /proc and /sys, and is "" but in tests. */
size_t stitch__usable_cpus(const char *root);

#endif
