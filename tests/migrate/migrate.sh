#!/usr/bin/env bash
# ffi-migrate as people use it, and the commands that the manual shows.
set -u
export PATH="$STITCH_BUILD_DIR:$PATH"
docs=$STITCH_SOURCE_DIR/docs
work=$(mktemp -d "$STITCH_BUILD_DIR/tests/migrate é.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work" || exit
for v in v1 v2 v3; do
  mkdir $v
  cp "$STITCH_BUILD_DIR/examples/migration/$v/.libs/tone.so" $v
  cat "$STITCH_SOURCE_DIR/examples/migration/$v/program.json" >$v/program.json
  ffi-inspect --json --plugins $v >$v.json
done

# Runs ffi-migrate with release 3, and checks its exit code and a part of what it prints.
expect() {
  local code=$1 words=$2
  shift 2
  ffi-migrate --plugins v3 "$@" >printed 2>&1
  local got=$?
  cat printed
  [[ $got == "$code" ]] && grep -qF -- "$words" printed
}

# The lines of a page's code blocks in one language.
blocks() {
  awk -v start='```'"$1" '/^```/ { inside = $0 == start; next } inside' "$2"
}

test_the_manual_shows_what_happens() {
  blocks console "$docs/migration.md" >shown
  grep -q '^\$ ffi-migrate' shown || return
  grep '^\$ ' shown | while read -r line; do
    echo "$line"
    bash -c "${line#\$ }" 2>&1 </dev/null | sed "s|$(pwd -P)/||"
  done | diff shown -
}

test_the_manual_shows_the_real_step() {
  local step
  step=$(blocks c "$docs/migration.md" | sed '/^}/q')
  [[ $step && $(<"$STITCH_SOURCE_DIR/examples/migration/v3/tone.c") == *"$step"* ]]
}

test_the_program_of_the_format_page_loads() {
  blocks json "$docs/program-format.md" | sed '/^}/q' >page.json
  ffi-migrate page.json -o saved.json 2>notes && [[ ! -s notes ]] &&
    grep -F '"eps": {"float": 1e-05}' saved.json
}

test_writes_for_each_deployment() {
  for from in v1 v2 v3; do
    for to in v1 v2 v3; do
      expect 0 'wrote out.json' $from/program.json --for $to.json -o out.json || return
      cmp out.json $to/program.json || return
    done
  done
}

test_a_newer_deployment_needs_no_step() {
  ffi-migrate --plugins v1 v1/program.json --for v3.json -o out.json && cmp out.json v1/program.json
}

test_refuses_what_a_deployment_could_not_read() {
  mkdir none && ffi-inspect --json --plugins none >none.json
  sed -E 's/("oldest_version": ?)1/\12/' v3.json >forgetful.json
  expect 1 'has no tone.mix' v3/program.json --for none.json -n &&
    ! ffi-migrate --plugins v1 v1/program.json --for none.json -n 2>printed &&
    grep 'none.json has no handler tone.invert' printed &&
    ! ffi-migrate --plugins none v3/program.json --for v3.json --to tone.mix=2 -n &&
    ! ffi-migrate --plugins v1 v1/program.json --for forgetful.json -n 2>printed &&
    grep 'reads versions 2 to' printed
}

test_says_when_a_deployment_is_none() {
  echo '{"plugins": [],}' >broken.json
  expect 1 'ffi-inspect --json' v1/program.json --for v1/program.json -n &&
    expect 1 'broken.json: line 1' v1/program.json --for broken.json -n &&
    expect 1 'absent.json' v1/program.json --for absent.json -n
}

test_upgrades_in_place_and_keeps_the_mode() {
  cp v1/program.json 'mon modèle.json' && chmod 640 'mon modèle.json'
  expect 0 '3 steps' 'mon modèle.json' -o 'mon modèle.json' &&
    cmp 'mon modèle.json' v3/program.json && [[ $(stat -c %a 'mon modèle.json') == 640 ]] &&
    expect 0 '0 steps' 'mon modèle.json' -o 'mon modèle.json' &&
    cmp 'mon modèle.json' v3/program.json
}

test_a_dry_run_or_a_failure_leaves_the_file() {
  echo old >kept.json
  sed 's/0.25/0.125/' v3/program.json >fine.json
  expect 0 'version 2 -> tone.mix version 3' v1/program.json --dry-run -o kept.json &&
    expect 1 'no whole percent' fine.json --to tone.mix=1 -o kept.json &&
    (trap '' XFSZ && ulimit -f 0 && ffi-migrate --plugins v3 fine.json -o kept.json 2>&1) |
    grep 'cannot write' && [[ $(<kept.json) == old ]] && ! compgen -G '.stitch-*'
}

test_works_in_a_pipe() {
  ffi-migrate --plugins v3 - -o - <v1/program.json 2>steps | cmp - v3/program.json &&
    grep '3 steps' steps
}

test_keeps_and_notes_calls_of_missing_handlers() {
  ffi-migrate v2/program.json -o out.json 2>notes && cmp out.json v2/program.json &&
    grep 'calls of tone.mix are not migrated' notes && grep 'tone.invert' notes
}

test_a_target_is_never_ignored_in_silence() {
  echo '{"stitch": 1}' >empty.json
  expect 1 'did you mean "tone.mix"' v3/program.json --to tone.mx=1 -n &&
    expect 1 'newer than version 3' v3/program.json --to tone.mix=4 -n &&
    expect 1 'add --to SUCCESSOR=0' v3/program.json --to tone.invert=1 -n &&
    expect 0 'changes nothing' empty.json --to tone.mix=1 -n
}

test_wrong_usage_exits_with_2() {
  expect 2 'PROGRAM.json' -n && expect 2 '-o OUT.json' v1/program.json &&
    expect 2 'HANDLER=VERSION' v1/program.json --to tone.mix -n &&
    expect 2 'HANDLER=VERSION' v1/program.json --to tone.mix=-1 -n
}

test_the_man_page_has_every_option() {
  expect 0 'ffi-migrate' --version && expect 0 'ffi-migrate model.json' --help || return
  grep -oE -- '--[a-z-]+' printed | while read -r option; do
    tr -d '\134' <"$STITCH_SOURCE_DIR/tools/migrate/ffi-migrate.1" | grep -qF -- "$option" || exit
  done
}

mapfile -t tests < <(compgen -A function test_)
echo "1..${#tests[@]}"
for i in "${!tests[@]}"; do
  if "${tests[i]}" >log 2>&1; then
    echo "ok $((i + 1)) - ${tests[i]#test_}"
  else
    echo "not ok $((i + 1)) - ${tests[i]#test_}"
    sed 's/^/# /' log
  fi
done
