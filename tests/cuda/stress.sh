#!/bin/bash
# The CUDA back end under ThreadSanitizer, on the stand-in driver.
# shellcheck source=tests/runner/tap.sh
. "$STITCH_SOURCE_DIR/tests/runner/tap.sh"

if [ -n "${SANITIZER_FLAGS:-}" ] || [ "${STITCH_TEST_DRIVER:-}" = real ]; then
  skip_all "ThreadSanitizer needs the stand-in driver, and no other sanitizer"
fi

# Older ThreadSanitizers cannot start under the widest address randomisation.
launcher=(setarch "$(uname -m)" -R)
"${launcher[@]}" true 2>/dev/null || launcher=(env)

test_threads_that_share_an_executable_or_a_device_do_not_race() {
  echo 'int main(void) { return 0; }' >empty.c
  # shellcheck disable=SC2086 # CC may have arguments.
  { ${CC:-cc} -fsanitize=thread empty.c -o empty && "${launcher[@]}" ./empty; } ||
    skip "the compiler has no working ThreadSanitizer"
  "${MAKE:-make}" -s -C "$STITCH_BUILD_DIR" cuda-stress CUDA_STRESS="$PWD/stress" >&2
  TSAN_OPTIONS=halt_on_error=1 timeout 300 "${launcher[@]}" ./stress >&2
}

run_tests
