/* Passing a failure up, with context. */
#ifndef TOOLS_COMMON_STATUS_H
#define TOOLS_COMMON_STATUS_H

#include <stitch/stitch.h>

/* In a function that returns a status. */
#define RETURN_IF_FAILED(call)                                                                     \
  do {                                                                                             \
    stitch_status status_ = (call);                                                                \
    if (status_ != STITCH_OK) return status_;                                                      \
  } while (0)

/* As stitch_fail, in a form whose result static analysis can follow. */
#define FAILURE(error, status, ...) (stitch_fail((error), (status), __VA_ARGS__), (status))
#define OUT_OF_MEMORY(error) FAILURE((error), STITCH_OUT_OF_MEMORY, "out of memory")

/* Puts "CONTEXT: " before the message. */
__attribute__((format(printf, 2, 3))) void error_prefix(stitch_error *error, const char *format,
                                                        ...);

/* As RETURN_IF_FAILED, and puts the context before the message. */
#define RETURN_IF_FAILED_IN(call, error, ...)                                                      \
  do {                                                                                             \
    stitch_status status_ = (call);                                                                \
    if (status_ != STITCH_OK) return error_prefix((error), __VA_ARGS__), status_;                  \
  } while (0)

#endif
