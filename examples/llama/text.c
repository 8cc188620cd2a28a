#include "text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "tools/common/status.h"

#define SENTENCEPIECE_SPACE "\xE2\x96\x81"

static void set_piece(llama_text *text, int64_t id, const char *piece) {
  if (id >= 0 && id < text->count) text->pieces[id] = piece;
}

static void read_tokenizer(llama_text *text) {
  const stitch__json *vocabulary =
      stitch__json_member(stitch__json_member(text->file, "model"), "vocab");
  STITCH__JSON_FOR_EACH_KEY(piece, vocabulary) {
    set_piece(text, stitch__json_integer(stitch__json_member(vocabulary, piece)), piece);
  }
  const stitch__json *added = stitch__json_member(text->file, "added_tokens");
  for (size_t i = 0; i < stitch__json_item_count(added); i++) {
    const stitch__json *entry = stitch__json_item(added, i);
    bool special = stitch__json_is_true(stitch__json_member(entry, "special"));
    set_piece(text, stitch__json_integer(stitch__json_member(entry, "id")),
              special ? NULL : stitch__json_string(stitch__json_member(entry, "content")));
  }
  const char *decoder =
      stitch__json_string(stitch__json_member(stitch__json_member(text->file, "decoder"), "type"));
  text->byte_level = decoder && !strcmp(decoder, "ByteLevel");
}

stitch_status llama_text_open(llama_text *text, const char *folder, int vocabulary,
                              stitch_error *error) {
  *text = (llama_text){.pieces = calloc((size_t)vocabulary, sizeof *text->pieces), vocabulary};
  if (!text->pieces) return OUT_OF_MEMORY(error);
  const char *name = llama_has_file(folder, "pieces.json") ? "pieces.json" : "tokenizer.json";
  RETURN_IF_FAILED_IN(llama_read_json(folder, name, &text->file, error), error,
                      "without --ids, text needs a tokenizer");
  read_tokenizer(text);
  for (size_t id = 0; id < stitch__json_item_count(text->file); id++)
    set_piece(text, (int64_t)id, stitch__json_string(stitch__json_item(text->file, id)));
  for (int id = 0; id < vocabulary; id++)
    if (text->pieces[id]) return STITCH_OK;
  return FAILURE(error, STITCH_UNSUPPORTED, "%s: expected a BPE vocabulary; --ids needs none",
                 llama_path_of(folder, name).text);
}

void llama_text_close(llama_text *text) {
  free(text->pieces);
  stitch__json_free(text->file);
  *text = (llama_text){0};
}

/* Bytes that are no visible Latin-1 character were given, in order, the code points from 256. */
static int byte_of_code_point(int point) {
  if (point < 256) return point;
  if (point <= 256 + ' ') return point - 256;
  return point <= 256 + ' ' + 34 ? point - (256 + ' ' + 1) + 127 : 173;
}

/* Returns the byte that the piece starts with, and moves past it. */
static int next_byte(const llama_text *text, const char **piece) {
  const unsigned char *at = (const unsigned char *)*piece;
  if (text->byte_level && at[0] >= 0xC2 && at[0] <= 0xC5 && at[1]) {
    *piece += 2;
    return byte_of_code_point((at[0] & 0x1F) << 6 | (at[1] & 0x3F));
  }
  if (!text->byte_level && !strncmp(*piece, SENTENCEPIECE_SPACE, 3)) {
    *piece += 3;
    return ' ';
  }
  if (!text->byte_level && !strncmp(*piece, "<0x", 3) && isxdigit(at[3]) && isxdigit(at[4]) &&
      at[5] == '>') {
    *piece += 6;
    return (int)strtol((const char *)at + 3, NULL, 16);
  }
  return *(const unsigned char *)(*piece)++;
}

void llama_text_print(const llama_text *text, int32_t token, bool first, FILE *stream) {
  for (const char *piece = text->pieces[token]; piece && *piece; first = false) {
    int byte = next_byte(text, &piece);
    if (byte == '\n' || byte == '\t' || !(iscntrl(byte) || (first && byte == ' ')))
      fputc(byte, stream);
  }
}
