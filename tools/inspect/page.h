/* Text for people: sections, each a heading over a table whose cells are made harmless. */
#ifndef TOOLS_INSPECT_PAGE_H
#define TOOLS_INSPECT_PAGE_H

#include <stitch/stitch.h>

typedef struct page {
  FILE *stream; /* what is written here goes into the latest cell */

  const char *heading;
  bool has_titles, has_printed;
  char *cells; /* each is a NUL, a mark that says whether it starts a row, and its text */
  size_t length;
} page;

stitch_status page_open(page *p, stitch_error *error);
/* Prints what is left. Fails if memory ran out on the way. */
stitch_status page_close(page *p, stitch_error *error);

/* Prints the section so far, unless it has no rows, and starts another. `heading` is kept. It may
 * be NULL, and so may the titles of the columns, which are a NULL-terminated list. */
void page_section(page *p, const char *heading, const char *const *titles);
/* These start a cell: the first of a row, or the next. */
__attribute__((format(printf, 2, 3))) void page_row(page *p, const char *format, ...);
__attribute__((format(printf, 2, 3))) void page_cell(page *p, const char *format, ...);
/* A row of a label and its text; none if the text is NULL or empty. */
void page_field(page *p, const char *label, const char *text);

#endif
