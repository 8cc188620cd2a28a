/* The binary interface between XLA and its FFI handlers, versions 0.1 to 0.5, for both sides: the
 * adapter is a host of it, and the JAX bridge a handler. This header needs only plugin.h. A test
 * compares every offset here with the headers of several jaxlib releases. */
#ifndef STITCH_ADAPTERS_XLA_ABI_H
#define STITCH_ADAPTERS_XLA_ABI_H

#include <stdbool.h>
#include <stitch/plugin.h>
#include <string.h>

enum { XLA_MAJOR = 0, XLA_OLDEST_MINOR = 1, XLA_NEWEST_MINOR = 6 };

typedef struct xla_error xla_error; /* NULL is success; whoever receives one destroys it */
typedef struct xla_context xla_context;
typedef struct xla_future xla_future;
typedef struct xla_api xla_api;

enum { XLA_EXTENSION_METADATA = 1 };

typedef struct xla_extension {
  size_t size;
  int32_t type;
  struct xla_extension *next;
} xla_extension;

/* Most structs start so. `size` counts up to the end of the last member, without padding. */
#define XLA_HEAD                                                                                   \
  size_t size;                                                                                     \
  xla_extension *extension
#define XLA_SIZE(type, last) (offsetof(type, last) + sizeof(((type *)0)->last))

typedef struct xla_version {
  XLA_HEAD;
  int32_t major, minor;
} xla_version;

/* ---- Values ---------------------------------------------------------------------------------- */

/* X(Stitch's dtype, XLA's number for it) */
#define XLA_DTYPE_LIST(X)                                                                          \
  X(STITCH_PRED, 1)                                                                                \
  X(STITCH_I8, 2)                                                                                  \
  X(STITCH_I16, 3)                                                                                 \
  X(STITCH_I32, 4)                                                                                 \
  X(STITCH_I64, 5)                                                                                 \
  X(STITCH_U8, 6)                                                                                  \
  X(STITCH_U16, 7)                                                                                 \
  X(STITCH_U32, 8)                                                                                 \
  X(STITCH_U64, 9)                                                                                 \
  X(STITCH_F16, 10)                                                                                \
  X(STITCH_F32, 11)                                                                                \
  X(STITCH_F64, 12)                                                                                \
  X(STITCH_C64, 15)                                                                                \
  X(STITCH_BF16, 16)                                                                               \
  X(STITCH_C128, 18)                                                                               \
  X(STITCH_F8E5M2, 19)                                                                             \
  X(STITCH_F8E4M3, 20)

typedef int32_t xla_dtype;
enum { XLA_TOKEN = 17 }; /* a buffer of rank 0 with no data, which only orders calls */

/* Each of these two returns 0 for a type that the other side lacks. */
static inline xla_dtype xla_dtype_from_stitch(stitch_dtype dtype) {
#define XLA_X(ours, theirs)                                                                        \
  if (dtype == (ours)) return theirs;
  XLA_DTYPE_LIST(XLA_X)
#undef XLA_X
  return 0;
}

static inline stitch_dtype xla_dtype_to_stitch(xla_dtype dtype) {
#define XLA_X(ours, theirs)                                                                        \
  if (dtype == (theirs)) return ours;
  XLA_DTYPE_LIST(XLA_X)
#undef XLA_X
  return 0;
}

typedef struct xla_buffer {
  XLA_HEAD;
  xla_dtype dtype;
  void *data;
  int64_t rank;
  int64_t *shape;
} xla_buffer;

enum { XLA_BUFFER = 1 };

/* The operands or the results of a call. */
typedef struct xla_buffers {
  XLA_HEAD;
  int64_t count;
  int32_t *kinds; /* each is XLA_BUFFER */
  xla_buffer **items;
} xla_buffers;

/* Text or bytes, with no NUL at the end. */
typedef struct xla_span {
  const char *data;
  size_t length;
} xla_span;

typedef struct xla_scalar {
  xla_dtype dtype;
  void *value;
} xla_scalar;

typedef struct xla_array {
  xla_dtype dtype;
  size_t count;
  void *data;
} xla_array;

/* A value of each kind is an xla_array, an xla_attrs, an xla_scalar and an xla_span. */
enum { XLA_ATTR_ARRAY = 1, XLA_ATTR_DICT, XLA_ATTR_SCALAR, XLA_ATTR_STRING };

/* Sorted by name. */
typedef struct xla_attrs {
  XLA_HEAD;
  int64_t count;
  int32_t *kinds;
  xla_span **names;
  void **values;
} xla_attrs;

/* ---- Calls ----------------------------------------------------------------------------------- */

enum { XLA_INSTANTIATE, XLA_PREPARE, XLA_INITIALIZE, XLA_EXECUTE, XLA_STAGES };

typedef struct xla_frame {
  XLA_HEAD;
  const xla_api *api;
  xla_context *context;
  int32_t stage;
  xla_buffers operands, results;
  xla_attrs attrs;
  xla_future *future; /* set by a handler that finishes later */
} xla_frame;

/* Handlers insist on exactly this size, which leaves out the last member. */
#define XLA_FRAME_SIZE XLA_SIZE(xla_frame, attrs)

typedef xla_error *xla_handler(xla_frame *frame);

enum { XLA_TRAIT_COMMAND_BUFFER = 1 }; /* may be captured into a CUDA graph */

typedef struct xla_metadata {
  size_t size;
  xla_version version;
  uint32_t traits;
  int64_t state_type; /* since 0.2, and not counted in `size`; 0 for a handler with no state */
} xla_metadata;

/* A frame with this extension asks the handler to describe itself, and to do nothing else. */
typedef struct xla_probe {
  xla_extension base;
  xla_metadata *metadata;
} xla_probe;

/* ---- The host's services --------------------------------------------------------------------- */

/* The codes that Stitch tells apart. */
enum {
  XLA_UNKNOWN = 2,
  XLA_INVALID_ARGUMENT = 3,
  XLA_NOT_FOUND = 5,
  XLA_RESOURCE_EXHAUSTED = 8,
  XLA_FAILED_PRECONDITION = 9,
  XLA_OUT_OF_RANGE = 11,
  XLA_UNIMPLEMENTED = 12,
  XLA_INTERNAL = 13,
  XLA_UNAVAILABLE = 14
};

/* X(Stitch's status, XLA's code) */
#define XLA_CODE_LIST(X)                                                                           \
  X(STITCH_INVALID_ARGUMENT, XLA_INVALID_ARGUMENT)                                                 \
  X(STITCH_NOT_FOUND, XLA_NOT_FOUND)                                                               \
  X(STITCH_OUT_OF_MEMORY, XLA_RESOURCE_EXHAUSTED)                                                  \
  X(STITCH_OUT_OF_RANGE, XLA_OUT_OF_RANGE)                                                         \
  X(STITCH_UNSUPPORTED, XLA_UNIMPLEMENTED)                                                         \
  X(STITCH_BUSY, XLA_UNAVAILABLE)

static inline int32_t xla_code_from_stitch(stitch_status status) {
#define XLA_X(ours, theirs)                                                                        \
  if (status == (ours)) return theirs;
  XLA_CODE_LIST(XLA_X)
#undef XLA_X
  return status == STITCH_TYPE_MISMATCH ? XLA_INVALID_ARGUMENT : XLA_INTERNAL;
}

static inline stitch_status xla_code_to_stitch(int32_t code) {
#define XLA_X(ours, theirs)                                                                        \
  if (code == (theirs)) return ours;
  XLA_CODE_LIST(XLA_X)
#undef XLA_X
  return STITCH_FAILED;
}

typedef struct xla_error_create_args {
  XLA_HEAD;
  const char *message; /* copied */
  int32_t code;
} xla_error_create_args;

typedef struct xla_error_args {
  XLA_HEAD;
  xla_error *error;
  const char *message; /* set by error_message; error_destroy's arguments end before it */
  int32_t code;        /* likewise, if `size` covers it */
} xla_error_args;

typedef struct xla_stream_args {
  XLA_HEAD;
  xla_context *context;
  void *stream; /* out */
} xla_stream_args;

typedef struct xla_ordinal_args {
  XLA_HEAD;
  xla_context *context;
  int32_t ordinal; /* out */
} xla_ordinal_args;

typedef struct xla_run_id_args {
  XLA_HEAD;
  xla_context *context;
  int64_t run_id; /* out */
} xla_run_id_args;

typedef struct xla_type_info {
  XLA_HEAD;
  void (*destroy)(void *object);
} xla_type_info;

typedef struct xla_type_register_args {
  XLA_HEAD;
  xla_span name;
  int64_t *type;             /* if it is 0, the host chooses one */
  const xla_type_info *info; /* since 0.2, and not counted in `size` */
} xla_type_register_args;

/* Setting and getting state before 0.3. */
typedef struct xla_old_state_args {
  XLA_HEAD;
  xla_context *context;
  int64_t *type;
  void *state;
  void (*destroy)(void *state); /* only in 0.1's state_set; later, the type's registration has it */
} xla_old_state_args;

/* Since 0.3, each stage before XLA_EXECUTE has a state of its own. */
typedef struct xla_state_args {
  XLA_HEAD;
  xla_context *context;
  int32_t stage;
  int64_t *type;
  void *state;
} xla_state_args;

typedef struct xla_allocate_args {
  XLA_HEAD;
  xla_context *context;
  size_t bytes, alignment;
  void *data; /* out */
} xla_allocate_args;

typedef struct xla_free_args {
  XLA_HEAD;
  xla_context *context;
  size_t bytes;
  void *data;
} xla_free_args;

typedef struct xla_schedule_args {
  XLA_HEAD;
  xla_context *context;
  void (*task)(void *data);
  void *data;
} xla_schedule_args;

typedef struct xla_threads_args {
  XLA_HEAD;
  xla_context *context;
  int64_t *threads; /* out */
} xla_threads_args;

typedef struct xla_future_args {
  XLA_HEAD;
  xla_future *future; /* set by future_create */
  xla_error *error;   /* only in future_fail, which takes it over */
} xla_future_args;

typedef struct xla_find_args {
  XLA_HEAD;
  xla_context *context;
  int64_t type;
  const void *found; /* out: an extension of the host's, such as recording, or NULL */
} xla_find_args;

typedef struct xla_options_args {
  XLA_HEAD;
  xla_context *context;
  const xla_attrs *options; /* out */
} xla_options_args;

struct xla_api {
  XLA_HEAD;
  xla_version version;
  const void *internal; /* a table of functions, for handlers that are linked into XLA itself */
  xla_error *(*error_create)(xla_error_create_args *args);
  void (*error_message)(xla_error_args *args);
  void (*error_destroy)(xla_error_args *args);
  xla_error *(*handler_register)(void *args);
  xla_error *(*stream)(xla_stream_args *args);
  xla_error *(*type_register)(xla_type_register_args *args);
  xla_error *(*user_data)(void *args);
  xla_error *(*state_set)(void *args); /* xla_old_state_args or xla_state_args */
  xla_error *(*state_get)(void *args);
  xla_error *(*memory_allocate)(xla_allocate_args *args);
  xla_error *(*memory_free)(xla_free_args *args);
  xla_error *(*schedule)(xla_schedule_args *args);
  xla_error *(*threads)(xla_threads_args *args);
  xla_error *(*future_create)(xla_future_args *args);
  xla_error *(*future_finish)(xla_future_args *args);
  xla_error *(*future_fail)(xla_future_args *args);
  xla_error *(*run_id)(xla_run_id_args *args); /* the table of jaxlib 0.4 ends before this */
  xla_error *(*ordinal)(xla_ordinal_args *args);
  xla_error *(*find_extension)(xla_find_args *args); /* that of 0.3 ends before this */
  xla_error *(*custom_options)(xla_options_args *args);
  xla_error *(*logical_device)(void *args); /* that of 0.5 ends before this */
};

/* ---- For handlers ---------------------------------------------------------------------------- */

static inline xla_error *xla_fail(const xla_api *api, int32_t code, const char *message) {
  xla_error_create_args args = {XLA_SIZE(xla_error_create_args, code), NULL, message, code};
  return api->error_create(&args);
}

static inline void xla_discard(const xla_api *api, xla_error *error) {
  xla_error_args args = {XLA_SIZE(xla_error_args, error), NULL, error, NULL, 0};
  if (error) api->error_destroy(&args);
}

/* A handler starts with this, and returns NULL at once if it is true. A host refuses a version
 * newer than its own, and may refuse the oldest. */
static inline bool xla_answer_probe(const xla_frame *frame, int32_t minor, uint32_t traits) {
  if (!frame->extension || frame->extension->type != XLA_EXTENSION_METADATA) return false;
  xla_metadata *metadata = ((xla_probe *)frame->extension)->metadata;
  xla_version version = {XLA_SIZE(xla_version, minor), NULL, XLA_MAJOR, minor};
  metadata->version = version;
  metadata->traits = traits;
  return true;
}

/* The newest version that both this header and the frame's host know. */
static inline int32_t xla_shared_minor(const xla_frame *frame) {
  int32_t theirs = frame->api->version.minor;
  return theirs < XLA_NEWEST_MINOR ? theirs : XLA_NEWEST_MINOR;
}

/* NULL unless the call has an attribute of that name and kind. */
static inline void *xla_find_attr(const xla_attrs *attrs, const char *name, int32_t kind) {
  for (int64_t i = 0; i < attrs->count; i++) {
    const xla_span *found = attrs->names[i];
    if (found->length == strlen(name) && !memcmp(found->data, name, found->length))
      return attrs->kinds[i] == kind ? attrs->values[i] : NULL;
  }
  return NULL;
}

static inline xla_error *xla_get_stream(const xla_frame *frame, void **out_stream) {
  xla_stream_args args = {XLA_SIZE(xla_stream_args, stream), NULL, frame->context, NULL};
  xla_error *error = frame->api->stream(&args);
  *out_stream = args.stream;
  return error;
}

/* Needs the host of jaxlib 0.7 or later. */
static inline xla_error *xla_get_ordinal(const xla_frame *frame, int32_t *out_ordinal) {
  xla_ordinal_args args = {XLA_SIZE(xla_ordinal_args, ordinal), NULL, frame->context, 0};
  xla_error *error = frame->api->size < XLA_SIZE(xla_api, ordinal)
                         ? xla_fail(frame->api, XLA_UNIMPLEMENTED, "this XLA tells no device")
                         : frame->api->ordinal(&args);
  *out_ordinal = args.ordinal;
  return error;
}

/* These two keep the state of the instantiate stage, for a handler that answered the probe with
 * `minor`. From 0.2 on, XLA ignores `destroy` and wants the type registered with it. */
static inline xla_error *xla_set_state(const xla_frame *frame, int32_t minor, int64_t *type,
                                       void *state, void (*destroy)(void *)) {
  xla_state_args args = {sizeof args, NULL, frame->context, XLA_INSTANTIATE, type, state};
  xla_old_state_args old = {sizeof old, NULL, frame->context, type, state, destroy};
  if (minor == 2) old.size = XLA_SIZE(xla_old_state_args, state);
  return frame->api->state_set(minor < 3 ? (void *)&old : (void *)&args);
}

static inline xla_error *xla_get_state(const xla_frame *frame, int32_t minor, int64_t *type,
                                       void **out_state) {
  xla_state_args args = {sizeof args, NULL, frame->context, XLA_INSTANTIATE, type, NULL};
  xla_old_state_args old = {
      XLA_SIZE(xla_old_state_args, state), NULL, frame->context, type, NULL, NULL};
  xla_error *error = frame->api->state_get(minor < 3 ? (void *)&old : (void *)&args);
  *out_state = minor < 3 ? old.state : args.state;
  return error;
}

#endif
