/* The index from each tensor, dimension and parameter to what must follow when it changes. */
#ifndef STITCH_EXEC_USERS_H
#define STITCH_EXEC_USERS_H

#include "record/backend.h"

typedef enum stitch__user_kind {
  STITCH__USED_BY_SITE,
  STITCH__USED_BY_VIEW, /* the index is its step */
  STITCH__USED_BY_PORT
} stitch__user_kind;

typedef struct stitch__user {
  uint32_t kind : 2, index : 30;
} stitch__user;

typedef struct stitch__users {
  uint32_t *start; /* the users of key k are items [start[k], start[k + 1]) */
  stitch__user *items;
} stitch__users;

/* Keys, and the indices of an executable's tensors: first the values, then the place that each
 * output is copied to. Ports are the inputs, then the outputs. */
static inline size_t stitch__copy_key(const stitch_program *program, size_t output) {
  return program->values.count + output;
}

static inline size_t stitch__dim_key(const stitch_program *program, size_t dim) {
  return stitch__copy_key(program, program->outputs.count) + dim;
}

static inline size_t stitch__param_key(const stitch_program *program, size_t param) {
  return stitch__dim_key(program, program->dims.count) + param;
}

bool stitch__users_build(stitch__users *users, const stitch__work *work, stitch__arena *arena);

#define STITCH__FOR_USERS(user, users, key)                                                        \
  for (const stitch__user *user = (users)->items + (users)->start[key], /* NOLINT */               \
           *user##_end = (users)->items + (users)->start[(key) + 1];                               \
       (user) < user##_end; (user)++)

#endif
