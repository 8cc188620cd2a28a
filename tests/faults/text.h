/* A program as text, which is how the tests compare programs. */
#ifndef TESTS_FAULTS_TEXT_H
#define TESTS_FAULTS_TEXT_H

#include <stitch/stitch.h>

static inline bool append_to_stream(void *stream, const char *text, size_t length) {
  return fwrite(text, 1, length, stream) == length;
}

/* The caller frees the text, also after a failure. */
static inline stitch_status program_text(const stitch_program *program,
                                         const stitch_target *targets, char **out_text,
                                         stitch_error *error) {
  size_t length;
  FILE *stream = open_memstream(out_text, &length);
  stitch_status status = stitch_program_write(program, append_to_stream, stream,
                                              STITCH_STRUCT(stitch_format_options, targets), error);
  fclose(stream);
  return status;
}

#endif
