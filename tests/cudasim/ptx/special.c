/* The special registers. */
#include "machine.h"

/* Those before LANE have an x, a y and a z. */
enum special {
  THREAD,
  BLOCK_SIZE,
  BLOCK,
  GRID_SIZE,
  CLUSTER,
  CLUSTER_COUNT,
  BLOCK_IN_CLUSTER,
  CLUSTER_SIZE,
  LANE,
  WARP,
  LANES_EQUAL,
  LANES_BELOW,
  LANES_UP_TO,
  LANES_ABOVE,
  LANES_FROM,
  RANK_IN_CLUSTER,
  CLUSTER_BLOCKS,
  DYNAMIC_SHARED_SIZE,
  GRID_BARRIER_HIGH,
  GRID_BARRIER_LOW,
  CLOCK,
  CLOCK64,
  TIMER,
};

static const char *const names[] = {
    "%tid",
    "%ntid",
    "%ctaid",
    "%nctaid",
    "%clusterid",
    "%nclusterid",
    "%cluster_ctaid",
    "%cluster_nctaid",
    "%laneid",
    "%warpid",
    "%lanemask_eq",
    "%lanemask_lt",
    "%lanemask_le",
    "%lanemask_gt",
    "%lanemask_ge",
    "%cluster_ctarank",
    "%cluster_nctarank",
    "%dynamic_smem_size",
    "%envreg1",
    "%envreg2",
    "%clock",
    "%clock64",
    "%globaltimer",
};

int special_register(const char *name, size_t length) {
  bool has_axis = length > 2 && name[length - 2] == '.' && strchr("xyz", name[length - 1]);
  int axis = has_axis ? name[length - 1] - 'x' : 0;
  if (has_axis) length -= 2;
  for (int i = 0; i < (int)COUNT_OF(names); i++)
    if (has_axis == (i < LANE) && strncmp(names[i], name, length) == 0 && !names[i][length])
      return 3 * i + axis;
  return -1;
}

static uint32_t thread_index(const uint32_t size[3], uint32_t thread, int axis) {
  if (size[1] * size[2] == 1) return axis ? 0 : thread;
  for (int i = 0; i < axis; i++)
    thread /= size[i];
  return thread % size[axis];
}

static uint64_t value_of(enum special which, int axis, const struct warp *warp, unsigned lane) {
  const struct ptx_launch *launch = warp->block->run->launch;
  const uint32_t *block = warp->block->index, *cluster = launch->cluster;
  uint32_t self = 1U << lane;
  switch (which) {
  case THREAD: return thread_index(launch->block, warp->first_thread + lane, axis);
  case BLOCK_SIZE: return launch->block[axis];
  case BLOCK: return block[axis];
  case GRID_SIZE: return launch->grid[axis];
  case CLUSTER: return block[axis] / cluster[axis];
  case CLUSTER_COUNT: return launch->grid[axis] / cluster[axis];
  case BLOCK_IN_CLUSTER: return block[axis] % cluster[axis];
  case CLUSTER_SIZE: return cluster[axis];
  case LANE: return lane;
  case WARP: return warp->first_thread / PTX_WARP_SIZE;
  case LANES_EQUAL: return self;
  case LANES_BELOW: return self - 1;
  case LANES_UP_TO: return 2 * self - 1;
  case LANES_ABOVE: return ~(2 * self - 1);
  case LANES_FROM: return ~(self - 1);
  case RANK_IN_CLUSTER:
    return block[0] % cluster[0] +
           cluster[0] * (block[1] % cluster[1] + cluster[1] * (block[2] % cluster[2]));
  case CLUSTER_BLOCKS: return cluster[0] * cluster[1] * cluster[2];
  case DYNAMIC_SHARED_SIZE: return launch->dynamic_shared_bytes;
  case GRID_BARRIER_HIGH: return launch->grid_barrier >> 32;
  case GRID_BARRIER_LOW: return launch->grid_barrier;
  /* Time races ahead, so that a kernel that spins for a while ends soon. */
  default: return warp->block->run->clock += 1000;
  }
}

void read_special(const struct instruction *in, struct warp *warp, uint32_t lanes) {
  enum special which = in->offset / 3;
  int axis = (int)(in->offset % 3);
  uint64_t *out = result(in, warp, 0), uniform = value_of(which, axis, warp, 0);
  bool varies = which == THREAD || (which >= LANE && which <= LANES_FROM);
  FOR_LANES(lane, lanes) {
    out[lane] = varies ? value_of(which, axis, warp, lane) : uniform;
  }
}
