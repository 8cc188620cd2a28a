#!/bin/bash
# Handlers written with XLA's C++ binding, against jaxlib releases of five versions of its API.
# The headers come from PyPI, and are kept in the build tree.

# shellcheck source=tests/runner/tap.sh
. "$STITCH_SOURCE_DIR/tests/runner/tap.sh"
here=$STITCH_SOURCE_DIR/tests/xla
cache=$STITCH_BUILD_DIR/tests/xla/jaxlib

[ -z "${SANITIZER_FLAGS:-}" ] || skip_all "the build without sanitizers compiles XLA's binding"
if ! python=$(cd "$STITCH_BUILD_DIR" && "$STITCH_SOURCE_DIR/python/tests/environment")/bin/python; then
  skip_all "there is no Python environment"
fi

# Sets `include` to the headers of a release. With no network, each release is tried only once.
fetch() {
  include=$cache/$1/jaxlib/include
  [ -d "$include" ] && return
  if ! mkdir "$scratch/tried-$1" 2>/dev/null ||
    ! "$python" -m pip download --quiet --disable-pip-version-check --retries 1 --no-deps \
      --only-binary :all: --python-version 3.12 --dest . "jaxlib==$1"; then
    skip "jaxlib $1 cannot be downloaded"
  fi
  "$python" -c 'import sys, zipfile
wheel = zipfile.ZipFile(sys.argv[1])
wheel.extractall("unpacked", [name for name in wheel.namelist() if "/include/xla/" in name])' ./*.whl
  rm ./*.whl
  mkdir -p "$cache"
  mv unpacked "$cache/$1"
}

# shellcheck disable=SC2086 # CXX may have arguments
compile() {
  ${CXX:-c++} -std=c++17 -w -isystem "$include" -I"$STITCH_SOURCE_DIR" \
    -I"$STITCH_SOURCE_DIR/include" "$@"
}

check_layout() {
  fetch "$1"
  holds "$include/xla/ffi/api/c_api.h" "define XLA_FFI_API_MINOR $2"
  compile -fsyntax-only "$here/layout.cc"
}

check_handlers() {
  fetch "$1"
  "$python" -c 'import importlib.util as u; exit(not u.find_spec("jax"))' || skip "JAX is missing"
  mkdir plugins
  compile -shared -fPIC -pthread -o plugins/libbinding.so "$here/binding.cc"
  cp "$here/binding.xla.json" plugins
  if [ "$2" = 1 ]; then sed -i '/"types"/d' plugins/binding.xla.json; fi
  JAX_PLATFORMS=cpu "$python" -B "$here/compare.py" plugins "$2" >left-out
  if [ -s left-out ]; then skip "$(cat left-out)"; fi
}

test_layout_of_api_0_1() { check_layout 0.4.38 1; }
test_layout_of_api_0_2() { check_layout 0.9.0 2; }
test_layout_of_api_0_3() { check_layout 0.10.2 3; }
test_layout_of_api_0_5() { check_layout 0.12.1 5; }
test_layout_of_api_0_6() { check_layout 0.12.2 6; }
test_same_as_jax_with_api_0_1() { check_handlers 0.4.38 1; }
test_same_as_jax_with_api_0_2() { check_handlers 0.9.0 2; }
test_same_as_jax_with_api_0_3() { check_handlers 0.10.2 3; }
test_same_as_jax_with_api_0_5() { check_handlers 0.12.1 5; }
test_same_as_jax_with_api_0_6() { check_handlers 0.12.2 6; }

run_tests
