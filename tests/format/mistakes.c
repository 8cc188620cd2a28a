/* Each mistake gets its place and its cause. In these texts ` stands for a double quote, and ^
 * marks the place that the message must give. */
#include "tests/format/support.h"

TestSuite(mistakes, .init = open_registries, .fini = close_registries);

static void check(const char *marked, stitch_status status, const char *cause) {
  char *text = format("%s", marked), *to = text;
  const char *place = "";
  int line = 1, column = 1;
  for (const char *from = marked; *from; from++) {
    if (*from == '^') {
      place = format("line %d, column %d: ", line, column);
      continue;
    }
    *to++ = *from == '`' ? '"' : *from;
    line += *from == '\n';
    column = *from == '\n' ? 1 : column + ((*from & 0xc0) != 0x80);
  }
  *to = '\0';
  FAILS(parse(text, NULL), status, place, cause);
}

static void invalid(const char *marked, const char *cause) {
  check(marked, STITCH_INVALID_ARGUMENT, cause);
}

static const char *calls(const char *entries) {
  return format("{`stitch`: 1,\n`inputs`: [{`name`: `x`, `type`: `f32[2]`}],\n`calls`: [\n%s\n],\n"
                "`outputs`: [`x`]}",
                entries);
}

static const char *attrs(const char *members) {
  return calls(
      format("{`handler`: `t.all`, `args`: [`x`], `results`: [`é`],\n `attrs`: {%s}}", members));
}

Test(mistakes, misspelt_keys) {
  invalid("{`stitch`: 1,\n ^`ouputs`: []}", "unknown key \"ouputs\" (did you mean \"outputs\"?)");
  invalid("{^`stich`: 1}", "did you mean \"stitch\"?");
  invalid("{`stitch`: 1, `inputs`: [{`name`: `é`, ^`dtype`: `f32[]`}]}", "did you mean \"type\"?");
  invalid(calls("{`handler`: `t.all`, `attrs`: {`arg`: [1, true]},\n ^`arg`: []}"),
          "did you mean \"args\"?");
  invalid(calls("{^`op`: `t.all`}"), "expected \"handler\", \"version\", ");
  invalid(calls("{^`veiw`: `v`, `of`: `x`}"), "unknown key \"veiw\"");
  invalid(calls("{`handler`: `a.b`, `results`: [{`name`: `y`, ^`typ`: `f32[]`}]}"), "\"type\"");
  invalid(attrs("`factor`: {^`parm`: `gain`}"), "did you mean \"param\"?");
  invalid(calls("^{`handler`: `t.all`, `args`: [`x`], `results`: [`y`], `attrs`: {`facto`: 1}}"),
          "did you mean \"factor\"?");
}

Test(mistakes, repeated_keys) {
  invalid("{`stitch`: 1, `calls`: [],\n^`c\\u0061lls`: []}", "the key \"calls\" is repeated");
  invalid("{`stitch`: 1, `dims`: {`n`: 1, ^`n`: 2}}", "the key \"n\" is repeated");
  invalid(attrs("`count`: 1, ^`count`: 1"), "the key \"count\" is repeated");
}

Test(mistakes, missing_keys) {
  invalid("{`calls`: []}", "lacks \"stitch\": 1");
  invalid(calls("^{`args`: [`x`]}"), "the key \"handler\" is missing");
  invalid(calls("^{`view`: `v`, `of`: `x`}"), "either \"reshape\", \"index\"");
  invalid(calls("^{`view`: `v`, `of`: `x`, `reshape`: `[2]`, `axis`: 0}"), "either");
}

Test(mistakes, comments) {
  invalid("^// header\n{`stitch`: 1}", "no comments");
  invalid("{`stitch`: 1^/* one */}", "no comments");
  invalid("{`stitch`: 1}\n^# end", "no comments");
  invalid(calls("^// it's the `first\n{`handler`: `a.b`}"), "no comments");
  invalid(attrs("`count`: 1 ^// a } and a `\n"), "no comments");
  OK(parse(JSON({"stitch" : 1, "metadata" : {"url" : "a://b/*#,]"}}), NULL));
}

Test(mistakes, trailing_commas) {
  invalid("{`stitch`: 1^,\n}", "no trailing comma");
  invalid(calls("{`handler`: `a.b`}^,"), "no trailing comma");
  invalid(attrs("`count`: 1^, "), "no trailing comma");
  invalid(attrs("`axes`: [1^,]"), "no trailing comma");
}

Test(mistakes, broken_syntax) {
  invalid(calls("{`handler`: `a.b`}\n^{`handler`: `a.b`}"), "expected ',' or ']'");
  invalid(calls("{`handler`: `a.b`,\n^{`handler`: `a.b`}"), "expected");
  invalid(calls("{`handler`: `a.b, `^args`: []},\n{`handler`: `a.b`}"), "expected");
  invalid("{`stitch` ^1}", "expected ':'");
  invalid("{^stitch: 1}", "key in double quotes");
  invalid("{`stitch`: 1}^}", "text follows");
  invalid("{^'stitch': 1}", "straight double quotes");
  invalid(attrs("`mode`: ^“a”"), "straight double quotes");
  invalid(attrs("`on`: ^True"), "true, false and null");
  invalid(attrs("`factor`: ^-Infinity"), "\"-inf\"");
  invalid(attrs("`mode`: ^`caf\xe9`"), "not UTF-8");
  invalid(attrs("`mode`: ^`a\\u0000`"), "use bytes");
  invalid(attrs("`count`: ^9223372036854775808"), "64 bits");
  invalid(attrs("`factor`: ^1e999"), "64 bits");
}

Test(mistakes, other_kinds_of_file) {
  invalid(" \n", "empty");
  invalid("^[1]", "a program is a JSON object");
  invalid("\xff\xfe{", "UTF-16");
  invalid("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer");
  check("{`loops`: [], `stitch`: ^3}", STITCH_INCOMPATIBLE, "format version 3");
}

Test(mistakes, values_of_the_wrong_kind) {
  invalid("{`stitch`: ^`1`}", "expected an integer, got the string \"1\"");
  invalid("{`stitch`: 1, `calls`: ^{}}", "\"calls\": expected a list");
  invalid("{`stitch`: 1, `dims`: ^[]}", "\"dims\": expected an object, got a list");
  invalid("{`stitch`: 1, `dims`: {`m`: 1, ^`n`: 1.5}}", "expected an integer, got 1.5");
  invalid("{`stitch`: 1, `metadata`: {^`layer`: 0}}", "expected a string");
  invalid(calls("{`handler`: `a.b`, `metadata`: {^`k`: null}}"), "expected a string");
  invalid("{`stitch`: 1, `outputs`: [^null]}", "expected a string, got null");
  invalid("{`stitch`: 1, `inputs`: [{`name`: `x`, `type`: `f32[]`, ^`mutated`: 1}]}",
          "true or false");
  invalid(calls("{`handler`: `a.b`, ^`args`: `x`}"), "\"args\": expected a list");
  invalid(calls("{`handler`: `a.b`, `args`: [`x`, ^3]}"), "expected a string, got 3");
  check(calls("{`handler`: `a.b`, ^`version`: 0}"), STITCH_OUT_OF_RANGE,
        "expected 1 to 4294967295");
  invalid(attrs("^`count`: null"), "expected a value");
  invalid(attrs("^`config`: {`a`: 1, `b`: 2}"), "{\"dict\": {...}}");
  invalid(attrs("`blob`: {^`bytes`: `abc`}"), "two hex digits");
  invalid(attrs("`axes`: {`ints`: [1, ^2.5]}"), "expected an integer");
  invalid(attrs("`factor`: {^`float`: `nan:3ff0000000000000`}"), "expected a number");
}

Test(mistakes, what_the_builder_refuses) {
  check(calls("^{`handler`: `t.all`, `args`: [`z`], `results`: [`y`]}"), STITCH_NOT_FOUND, "\"z\"");
  check("{`stitch`: 1, `outputs`: [\n  ^`y`]}", STITCH_NOT_FOUND, "\"y\"");
  invalid("{`stitch`: 1, `metadata`: ^{`stitch.colour`: `red`}}", "reserved");
}
