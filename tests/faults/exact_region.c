/* The library's arena with a block for each allocation, linked in place of the usual one. Each of
 * its allocations can then be made to fail, and a sanitizer sees where each ends. */
#define STITCH__LARGEST_BLOCK_BYTES 1
#include "base/region.c" /* NOLINT(bugprone-suspicious-include) */
