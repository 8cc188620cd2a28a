#include "tools/common/safetensors.h"
#include "tests/runner/common.h"

static safetensors *file;
static host_tensor tensor;

static stitch_status get(const char *name) {
  return safetensors_get(file, name, &tensor, &last_error);
}

static stitch_status parse_and_get_all(const void *bytes, size_t length) {
  stitch_status status = safetensors_parse(bytes, length, &file, &last_error);
  for (const char *name = NULL; status == STITCH_OK && (name = safetensors_next(file, name));) {
    if (strcmp(name, "rank-9") != 0) status = get(name);
    host_tensor_free(&tensor);
  }
  safetensors_close(file);
  return status;
}

static stitch_status parse_header(const char *header, size_t data_bytes) {
  char bytes[512] = {(char)strlen(header)};
  return parse_and_get_all(bytes, (size_t)(stpcpy(bytes + 8, header) - bytes) + data_bytes);
}

Test(safetensors, aligned_and_unaligned_files_give_the_same_tensors) {
  const char *names[] = {"mixed.safetensors", "unaligned.safetensors"};
  for (size_t i = 0; i < 2; i++) {
    OK(safetensors_open(fixture_path(names[i]), &file, &last_error));
    OK(get("x"));
    expect_plain(&tensor);
    OK(get("half"));
    EXPECT_TENSOR(&tensor, "bf16[3]", uint16_t, 0x3F80, 0xC000, 0x3F00);
    OK(get("mask"));
    EXPECT_TENSOR(&tensor, "bool[3]", uint8_t, 1, 0, 1);
    OK(get("scalar"));
    EXPECT_TENSOR(&tensor, "f32[]", float, 2.5F);
    OK(get("empty"));
    expect_tensor(&tensor, "f32[0,3,4]", "", 0);
    safetensors_close(file);
  }
}

Test(safetensors, lists_tensors_and_checks_one_when_it_is_used) {
  OK(safetensors_open(fixture_path("mixed.safetensors"), &file, &last_error));
  size_t count = 0;
  for (const char *name = NULL; (name = safetensors_next(file, name));)
    count += safetensors_has(file, name);
  cr_assert_eq(count, 6);
  cr_assert_not(safetensors_has(file, "__metadata__"));
  FAILS(get("rank-9"), STITCH_OUT_OF_RANGE, "mixed.safetensors", "\"rank-9\"", "9 axes");
  FAILS(get("absent"), STITCH_NOT_FOUND, "\"absent\"");
  safetensors_close(file);
}

Test(safetensors, says_what_another_file_is) {
  FAILS(safetensors_open(fixture_path("plain.npy"), &file, &last_error), STITCH_INVALID_ARGUMENT,
        "plain.npy", "this is a .npy file");
  FAILS(safetensors_open(fixture_path("archive.npz"), &file, &last_error), STITCH_INVALID_ARGUMENT,
        "this is an .npz");
  const char *texts[][2] = {{"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"},
                            {"<!doctype html>", "a web page"},
                            {"{\"map\": {}}", "a JSON file"}};
  for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
    FAILS(parse_and_get_all(texts[i][0], strlen(texts[i][0])), STITCH_INVALID_ARGUMENT,
          texts[i][1]);
}

Test(safetensors, limits_and_broken_headers) {
#define ENTRY(name, dtype, shape, offsets)                                                         \
  "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":" shape ",\"data_offsets\":" offsets "}"
#define ONE(shape, offsets) "{" ENTRY("a", "F32", shape, offsets) "}"
  OK(parse_header("{}", 0));
  OK(parse_header(ONE("[2]", "[0,8]"), 8));
  FAILS(parse_header(ONE("[2]", "[0,8]"), 7), STITCH_INVALID_ARGUMENT, "cut short");
  FAILS(parse_header(ONE("[3]", "[0,8]"), 8), STITCH_INVALID_ARGUMENT, "12 bytes", "span 8");
  FAILS(parse_header(ONE("[2]", "[8,0]"), 8), STITCH_INVALID_ARGUMENT, "no range");
  FAILS(parse_header(ONE("[2]", "[0]"), 8), STITCH_INVALID_ARGUMENT, "data_offsets");
  FAILS(parse_header(ONE("[-2]", "[0,8]"), 8), STITCH_OUT_OF_RANGE, "negative");
  FAILS(parse_header(ONE("[4611686018427387906]", "[0,8]"), 8), STITCH_OUT_OF_RANGE, "64 TiB");
  FAILS(parse_header("{" ENTRY("a", "F4", "[2]", "[0,1]") "}", 1), STITCH_UNSUPPORTED, "\"F4\"");
#define TWO(name) "{" ENTRY("a", "U8", "[]", "[0,1]") "," ENTRY(name, "U8", "[]", "[0,1]") "}"
  FAILS(parse_header(TWO("a"), 1), STITCH_INVALID_ARGUMENT, "the key \"a\" is repeated");
  FAILS(parse_header(TWO("b"), 1), STITCH_INVALID_ARGUMENT, "overlap");
  FAILS(parse_and_get_all("\0\0\0\0\1\0\0\0{}", 10), STITCH_OUT_OF_RANGE, "16 MiB");
}

Test(safetensors, survives_truncation_and_damage) {
  try_damaged("unaligned.safetensors", parse_and_get_all);
}
