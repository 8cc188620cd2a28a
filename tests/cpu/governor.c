/* The governor on simulated machines, so that no test depends on a real time. */
#include "cpu/governor.h"
#include "tests/support/support.h"

typedef struct machine {
  double alone_ns, shared_ns;
  uint32_t stall_every; /* one shared launch in so many loses a time slice */
  uint32_t nodes;

  stitch__governor governor;
  double estimate_ns;
  uint64_t seed;
} machine;

typedef struct tally {
  double mean_ns, shared_part;
} tally;

static tally simulate(machine *m, int launches) {
  tally sum = {0, 0};
  if (m->estimate_ns == 0) m->estimate_ns = 5e7;
  for (int launch = 0; launch < launches; launch++) {
    bool timed = m->governor.untimed == 0;
    stitch__estimate estimate = {m->estimate_ns, m->nodes};
    bool shared = timed && stitch__governor_allows_sharing(&m->governor, estimate);
    double took_ns = (shared ? m->shared_ns : m->alone_ns) * random_float(&m->seed, 0.95F, 1.05F);
    if (shared && m->stall_every && !random_below(&m->seed, m->stall_every)) took_ns += 4e6;
    if (m->governor.stage <= STITCH__MEASURE_AGAIN) /* nodes look slower than they are */
      estimate.total_ns = m->estimate_ns = m->alone_ns + 30.0 * m->nodes;
    if (timed)
      m->estimate_ns *= stitch__governor_observe(&m->governor, estimate, shared, took_ns);
    else
      m->governor.untimed--;
    sum.mean_ns += took_ns / launches;
    sum.shared_part += (double)shared / launches;
  }
  return sum;
}

Test(governor, keeps_sharing_work_that_gains) {
  machine fine = {.alone_ns = 1e7, .shared_ns = 5.3e6, .nodes = 10000};
  cr_expect_gt(simulate(&fine, 1000).shared_part, 0.98);
  machine coarse = {.alone_ns = 1e7, .shared_ns = 2e5, .nodes = 64};
  cr_expect_gt(simulate(&coarse, 1000).shared_part, 0.9999);
}

Test(governor, runs_short_graphs_alone) {
  machine m = {.alone_ns = 25000, .shared_ns = 100000, .nodes = 10000};
  simulate(&m, 3);
  cr_expect_eq(simulate(&m, 10000).shared_part, 0);
}

Test(governor, loses_little_where_sharing_is_slower) {
  for (int slowdown = 1; slowdown <= 64; slowdown *= 4) {
    machine m = {.alone_ns = 2e5, .shared_ns = 2e5 * slowdown, .nodes = 1000};
    cr_expect_lt(simulate(&m, 20000).mean_ns, 1.05 * m.alone_ns, "%d times slower", slowdown);
  }
}

Test(governor, loses_little_on_a_busy_machine_and_returns_to_sharing_after) {
  for (uint32_t stall_every = 1; stall_every <= 64; stall_every *= 4) {
    machine m = {.alone_ns = 2e5, .shared_ns = 1.1e5, .nodes = 200};
    simulate(&m, 1000);
    m.stall_every = stall_every;
    cr_expect_lt(simulate(&m, 20000).mean_ns, 1.1 * m.alone_ns, "1 in %u stalls", stall_every);
    m.stall_every = 0;
    cr_expect_gt(simulate(&m, 20000).shared_part, 0.85);
  }
}

Test(governor, finds_out_that_running_alone_has_become_faster) {
  machine m = {.alone_ns = 2e5, .shared_ns = 1.2e5, .nodes = 10000};
  simulate(&m, 100);
  m.alone_ns = 8e4;
  cr_expect_lt(simulate(&m, 20000).mean_ns, 1.1 * m.alone_ns);
}

Test(governor, follows_work_that_grows_and_shrinks_unannounced) {
  machine m = {.alone_ns = 1000, .shared_ns = 5000, .nodes = 8};
  for (int round = 0; round < 3; round++) {
    m.alone_ns = 1000, m.shared_ns = 5000;
    simulate(&m, 50);
    cr_expect_eq(simulate(&m, 100).shared_part, 0);
    m.alone_ns = 1e7, m.shared_ns = 5e6;
    simulate(&m, 25);
    cr_expect_gt(simulate(&m, 100).shared_part, 0.99);
  }
}
