#include "cpu/eager.h"

static bool has_work(stitch__job *job) {
  return atomic_load(&((stitch__eager *)job)->tiles.unclaimed) != 0;
}

static bool help(stitch__job *job, size_t worker) {
  stitch__eager *eager = (stitch__eager *)job;
  bool helped = false;
  for (stitch__claim claim; (claim = stitch__tiles_claim(&eager->tiles, eager->crew.threads)).count;
       helped = true) {
    stitch__crew_join(&eager->crew);
    stitch__crew_call(&eager->crew, stitch__tiles_pieces(&eager->tiles, claim.left));
    stitch__piece piece = eager->piece;
    piece.end_tile -= claim.left;
    piece.first_tile = piece.end_tile - claim.count;
    stitch__piece_run(eager->outcome, piece, worker, false);
    stitch__crew_finish(&eager->crew, claim.count);
  }
  return helped;
}

void stitch__eager_init(stitch__eager *eager, stitch__pool *pool, stitch__outcome *outcome) {
  eager->crew.job = (stitch__job){has_work, help};
  eager->crew.pool = pool;
  eager->crew.threads = (size_t)outcome->work->device->info.threads;
  eager->outcome = outcome;
}

void stitch__eager_close(stitch__eager *eager) {
  if (eager->piece.command) stitch__pool_abandon(eager->crew.pool, &eager->crew.job);
}

static void share(stitch__eager *eager, stitch__piece piece, double tile_ns) {
  size_t count = piece.end_tile - piece.first_tile;
  eager->piece = piece;
  stitch__tiles_price(&eager->tiles, tile_ns);
  stitch__crew_begin(&eager->crew, count);
  uint32_t ticket = stitch__pool_offer(eager->crew.pool, &eager->crew.job);
  atomic_store(&eager->tiles.unclaimed, count);
  stitch__crew_lead(&eager->crew);
  stitch__pool_withdraw(eager->crew.pool, ticket);
}

static void run_command(stitch__eager *eager, stitch__piece piece) {
  if (piece.end_tile > 1 && eager->crew.threads > 1) {
    double tile_ns = stitch__command_hint_ns(piece.command);
    if (tile_ns == 0) { /* with no hint, the first tile is the measure of the rest */
      stitch__piece first = piece;
      first.end_tile = piece.first_tile = 1;
      tile_ns = (double)stitch__piece_run(eager->outcome, first, 0, true);
      if (stitch__outcome_failed(eager->outcome)) return;
    }
    /* Helpers are likely to be asleep, since nothing else is shared with them. */
    if (tile_ns * (double)(piece.end_tile - piece.first_tile) >= 2 * STITCH__SHORTEST_SHARED_NS) {
      share(eager, piece, tile_ns);
      return;
    }
  }
  stitch__piece_run(eager->outcome, piece, 0, false);
}

void stitch__eager_run(stitch__eager *eager) {
  const stitch__work *work = eager->outcome->work;
  for (uint32_t site = 0; site < work->site_count; site++) {
    for (uint32_t i = 0; i < work->sites[site].command_count; i++) {
      const stitch__command *command = &work->sites[site].commands[i];
      run_command(eager, (stitch__piece){site, site, command, 0, stitch__command_tiles(command)});
      if (stitch__outcome_failed(eager->outcome)) return;
    }
  }
}
