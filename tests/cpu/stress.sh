#!/bin/bash
# Builds the CPU path of the library and stress.c with ThreadSanitizer, and runs them.
set -u

skip() {
  echo "1..0 # SKIP $1"
  exit 0
}

[ -z "${SANITIZER_FLAGS:-}" ] || skip "ThreadSanitizer does not mix with this build's sanitizers"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
read -ra compile <<<"${CC:-cc} -fsanitize=thread -g -pthread ${CPPFLAGS:-}"

# Older ThreadSanitizers cannot start under the widest address randomisation.
launcher=(setarch "$(uname -m)" -R)
"${launcher[@]}" true 2>/dev/null || launcher=(env)

echo 'int main(void) { return 0; }' >"$work/empty.c"
if ! "${compile[@]}" "$work/empty.c" -o "$work/empty" || ! "${launcher[@]}" "$work/empty"; then
  skip "the compiler has no working ThreadSanitizer"
fi

cd "$STITCH_SOURCE_DIR" || exit
shopt -s nullglob
"${compile[@]}" -std=c11 -D_GNU_SOURCE -DPACKAGE_VERSION='""' \
  -Iinclude -Icore -I. -I"$STITCH_BUILD_DIR" core/{base,xla,registry,program,plan,record,cpu,exec}/*.c \
  core/cuda/absent.c tests/cpu/{rig,stress}.c -ldl -lm -o "$work/stress" || exit

echo 1..3
for threads in 2 8 64; do
  if TSAN_OPTIONS=halt_on_error=1 timeout 300 "${launcher[@]}" "$work/stress" "$threads" >&2; then
    echo "ok - the pool is free of races with $threads threads"
  else
    echo "not ok - the pool is free of races with $threads threads"
  fi
done
