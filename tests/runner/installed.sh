#!/bin/bash
# What a user does with an installed copy: builds a host and a plugin against it, outside the tree.
# shellcheck source=tests/runner/tap.sh
. "$STITCH_SOURCE_DIR/tests/runner/tap.sh"

stage=$scratch/stage
MAKEFLAGS='' "${MAKE:-make}" -s -C "$STITCH_BUILD_DIR" install DESTDIR="$stage" >"$scratch/log" 2>&1 ||
  { sed 's/^/# /' "$scratch/log" && echo "Bail out! make install failed" && exit 1; }

# The staged tree stands in for the configured prefix.
description=$(find "$stage" -name stitch.pc)
sed -i "s|=/|=$stage/|" "$description"
PKG_CONFIG_PATH=$(dirname "$description")
PATH=$(dirname "$(find "$stage" -name ffi-run -type f -perm -u+x)"):$PATH
LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$(pkg-config --variable=libdir "$description")
STITCH_PLUGIN_PATH=$(pkg-config --variable=plugindir "$description")
export PKG_CONFIG_PATH PATH LD_LIBRARY_PATH STITCH_PLUGIN_PATH

test_the_example_host_builds_through_pkg_config_and_prints_what_its_readme_says() {
  local example=$STITCH_SOURCE_DIR/examples/embed
  cp "$example/host.c" "$example/Makefile" .
  MAKEFLAGS='' "${MAKE:-make}" -s CFLAGS="-std=c11 -Wall -Werror ${SANITIZER_FLAGS:-}"
  local expected
  expected=$(sed -n '/^\$ .\/host$/,/^```/p' "$example/README.md" | sed '1d;$d')
  equal "$(./host cpu)" "$expected"
  equal "$(./host)" "$expected"
  [ "$(wc -l <host.c)" -lt 80 ]
}

test_an_outside_plugin_is_listed_and_runs_once_it_is_copied_in() {
  cp "$STITCH_SOURCE_DIR/tests/runner/fixture.c" outside.c
  # shellcheck disable=SC2046,SC2086 # Lists of words.
  ${CC:-cc} -shared -fPIC ${CPPFLAGS:-} $(pkg-config --cflags stitch) outside.c -o outside.so
  cat >p.json <<END
{"stitch": 1, "inputs": [{"name": "x", "type": "f32[]", "mutated": true}],
 "calls": [{"handler": "fixture.bump", "args": ["x"], "attrs": {"step": 4}},
           {"handler": "math.neg", "args": ["x"], "results": ["y"]}], "outputs": ["y"]}
END
  local run=(ffi-run p.json --input "x=$STITCH_SOURCE_DIR/tests/runner/files/scalar.npy")
  exits 1 "${run[@]}"
  holds stderr fixture.bump

  install outside.so "$STITCH_PLUGIN_PATH"
  exits 0 ffi-inspect
  holds stdout fixture.bump math.neg "$STITCH_PLUGIN_PATH/outside.so"
  exits 0 "${run[@]}"
  equal "$(cat stdout)" "y: f32[] = -6.5"
}

test_each_tool_has_a_completion() {
  for tool in ffi-inspect ffi-run ffi-migrate ffi-check; do
    bash -c '. "$1" && complete -p "$2"' - "$(find "$stage" -path "*/completions/$tool")" "$tool"
  done
}

# shellcheck source=tests/check/authors.sh
. "$STITCH_SOURCE_DIR/tests/check/authors.sh"

run_tests
