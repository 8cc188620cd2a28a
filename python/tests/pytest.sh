#!/bin/bash
# Runs pytest, with TAP on standard output and its own report on standard error. By hand, from the
# build tree: ../tests/run bash ../python/tests/pytest.sh -k NAME
set -eu

skip() { echo "1..0 # SKIP $1" && exit 0; }
[ -z "${SANITIZER_FLAGS:-}" ] || skip "Python is not built with the sanitizers"
[ -e "$STITCH_BUILD_DIR/python/.stamp" ] || skip "the Python binding is not built"

cd "$STITCH_BUILD_DIR"
env=$("$STITCH_SOURCE_DIR/python/tests/environment")
export PYTHONPATH="$STITCH_BUILD_DIR/python"
STITCH_TAP_FD=3 exec "$env/bin/python" -B -m pytest -ra --durations=10 \
  "$STITCH_SOURCE_DIR/python/tests" "$@" 3>&1 >&2
