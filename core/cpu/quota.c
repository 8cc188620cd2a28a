#include "cpu/quota.h"
#include "base/base.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

static size_t allowed_cpus(void) {
  cpu_set_t sets[8]; /* the kernel refuses a mask with fewer bits than it has CPUs */
  if (sched_getaffinity(0, sizeof sets, sets) == 0) return (size_t)CPU_COUNT_S(sizeof sets, sets);
  long online = sysconf(_SC_NPROCESSORS_ONLN);
  return online > 0 ? (size_t)online : 1;
}

/* Leaves `text` empty if the file cannot be read. */
static char *read_text(const char *folder, const char *name, char *text, size_t capacity) {
  char path[PATH_MAX];
  text[0] = '\0';
  if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path) return text;
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return text;
  ssize_t length = read(file, text, capacity - 1);
  close(file);
  text[STITCH__MAX(length, 0)] = '\0';
  return text;
}

/* One group's quota in CPUs, rounded up. Version 2 has "QUOTA PERIOD" in one file. */
static size_t quota_of(const char *folder, bool version_2) {
  char text[64], *rest;
  const char *name = version_2 ? "cpu.max" : "cpu.cfs_quota_us";
  long long quota = strtoll(read_text(folder, name, text, sizeof text), &rest, 10);
  if (quota <= 0) return SIZE_MAX;
  if (!version_2) rest = read_text(folder, "cpu.cfs_period_us", text, sizeof text);
  long long period = strtoll(rest, NULL, 10);
  return period > 0 ? (size_t)((quota - 1) / period + 1) : SIZE_MAX;
}

/* The tightest quota from a group up to the top. A container may see only the top. */
static size_t tightest_quota(const char *root, const char *group, bool version_2) {
  char folder[PATH_MAX];
  const char *mount = version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
  size_t top = strlen(root) + strlen(mount), tightest = SIZE_MAX;
  if (snprintf(folder, sizeof folder, "%s%s%s", root, mount, group) >= (int)sizeof folder)
    return tightest;
  for (;;) {
    size_t quota = quota_of(folder, version_2);
    tightest = STITCH__MIN(tightest, quota);
    char *slash = strrchr(folder + top, '/');
    if (!slash) return tightest;
    *slash = '\0';
  }
}

static bool names_cpu(char *controllers) {
  for (const char *name; (name = strsep(&controllers, ","));)
    if (strcmp(name, "cpu") == 0) return true;
  return false;
}

size_t stitch__usable_cpus(const char *root) {
  size_t cpus = allowed_cpus();
  char text[8192], *lines = read_text(root, "proc/self/cgroup", text, sizeof text);
  for (char *line; (line = strsep(&lines, "\n"));) { /* ID:CONTROLLERS:GROUP */
    strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    if (!line) continue;
    bool version_2 = !controllers[0];
    size_t quota =
        version_2 || names_cpu(controllers) ? tightest_quota(root, line, version_2) : cpus;
    cpus = STITCH__MIN(cpus, quota);
  }
  return STITCH__MAX(cpus, (size_t)1);
}
