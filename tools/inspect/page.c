#include "tools/inspect/page.h"
#include "tools/common/status.h"
#include "tools/common/terminal.h"

#include <stdlib.h>
#include <string.h>

enum {
  STARTS_ROW = 'r',
  CONTINUES_ROW = 'c',
  MAX_COLUMNS = 8,
  WIDEST_COLUMN = 60, /* a wider cell pushes the rest of its own row aside, and no other */
  GAP = 2,
};

stitch_status page_open(page *p, stitch_error *error) {
  *p = (page){0};
  p->stream = open_memstream(&p->cells, &p->length);
  return p->stream ? STITCH_OK : OUT_OF_MEMORY(error);
}

static const char *next_cell(const page *p, const char *cell) {
  cell = cell ? cell + strlen(cell) : p->cells;
  return cell < p->cells + p->length ? cell + 1 : NULL;
}

/* Returns the number of rows. */
static size_t measure(const page *p, int *widths) {
  size_t rows = 0, column = 0;
  for (const char *cell = NULL; (cell = next_cell(p, cell));) {
    rows += *cell == STARTS_ROW;
    column = *cell == STARTS_ROW ? 0 : (column + 1) % MAX_COLUMNS;
    int width = terminal_width(cell + 1);
    if (width > widths[column] && width <= WIDEST_COLUMN) widths[column] = width;
  }
  return rows;
}

static void print_rows(const page *p, const int *widths) {
  size_t rows = 0, column = 0;
  int owed = 0; /* spaces are put off, so that no line ends with them */
  for (const char *cell = NULL; (cell = next_cell(p, cell));) {
    if (*cell == STARTS_ROW) {
      if (rows++) putchar('\n');
      owed = p->heading ? GAP : 0;
    }
    column = *cell == STARTS_ROW ? 0 : (column + 1) % MAX_COLUMNS;
    int width = 0;
    if (cell[1]) {
      printf("%*s", owed, "");
      owed = 0;
      width =
          terminal_print(stdout, p->has_titles && rows == 1 ? STYLE_DIM : STYLE_PLAIN, cell + 1);
    }
    owed += GAP + (width < widths[column] ? widths[column] - width : 0);
  }
  putchar('\n');
}

static void print_section(page *p) {
  /* The stream is reused, so the NUL that ends the last cell has to be written. */
  if (fputc('\0', p->stream) == EOF || fflush(p->stream) || ferror(p->stream)) return;
  p->length--;
  int widths[MAX_COLUMNS] = {0};
  if (measure(p, widths) > p->has_titles) {
    if (p->has_printed) putchar('\n');
    if (p->heading) terminal_print(stdout, STYLE_BOLD, p->heading), putchar('\n');
    print_rows(p, widths);
    p->has_printed = true;
  }
  fseek(p->stream, 0, SEEK_SET);
}

void page_section(page *p, const char *heading, const char *const *titles) {
  print_section(p);
  p->heading = heading;
  p->has_titles = titles != NULL;
  for (size_t i = 0; titles && titles[i]; i++)
    (i ? page_cell : page_row)(p, "%s", titles[i]);
}

stitch_status page_close(page *p, stitch_error *error) {
  print_section(p);
  bool failed = ferror(p->stream);
  failed |= fclose(p->stream) != 0;
  free(p->cells);
  return failed ? OUT_OF_MEMORY(error) : STITCH_OK;
}

__attribute__((format(printf, 3, 0))) static void start_cell(page *p, char mark, const char *format,
                                                             va_list arguments) {
  fputc('\0', p->stream);
  fputc(mark, p->stream);
  vfprintf(p->stream, format, arguments);
}

void page_row(page *p, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  start_cell(p, STARTS_ROW, format, arguments);
  va_end(arguments);
}

void page_cell(page *p, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  start_cell(p, CONTINUES_ROW, format, arguments);
  va_end(arguments);
}

void page_field(page *p, const char *label, const char *text) {
  if (!text || !*text) return;
  page_row(p, "%s", label);
  page_cell(p, "%s", text);
}
