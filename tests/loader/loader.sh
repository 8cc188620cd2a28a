#!/bin/bash
# Plugins as people build, bundle and upgrade them.
# shellcheck disable=SC2016 # $ORIGIN is for the linker.
# shellcheck source=tests/runner/tap.sh
. "$STITCH_SOURCE_DIR/tests/runner/tap.sh"
umask 022
host=$STITCH_BUILD_DIR/tests/loader/host

# library FILE SOURCE FLAG...: builds it with a bare command. `language` may be c++.
library() {
  local file=$1 source=$2 compiler=${CC:-cc}
  shift 2
  [ "${language:-c}" = c ] || compiler=${CXX:-c++}
  mkdir -p "$(dirname "$file")"
  # shellcheck disable=SC2086 # Lists of words.
  $compiler ${CPPFLAGS:-} -w -shared -fPIC -D_GNU_SOURCE -o "$file" -x "${language:-c}" - -x none "$@" <<<"$source"
}

# plugin FILE SOURCE FLAG...: it is named after its file.
plugin() {
  library "$@" -I"$STITCH_SOURCE_DIR/include" -include "$STITCH_SOURCE_DIR/tests/loader/plugin.h" \
    -DNAME="\"$(basename "$1" .so)\""
}

returning() { echo "static long value(void) { return $1; }"; }

# bundle DIRECTORY NAME NUMBER [FOLDER]: a plugin that reports what its libdep.so.1 in FOLDER returns.
bundle() {
  local folder=${4:-lib}
  echo 'DEP_1 { global: *; };' >versions
  library "$1/$folder/libdep.so.1" "long dep(void) { return $3; }" \
    -Wl,-soname,libdep.so.1,--version-script=versions
  plugin "$1/$2.so" "long dep(void); $(returning 'dep()')" "$1/$folder/libdep.so.1" \
    -Wl,-rpath,"\$ORIGIN/$folder"
}

gives() {
  local expected=$1
  shift
  exits 0 "$host" "$@"
  equal "$(cat stdout)" "$expected "
}

test_old_registries_keep_the_old_code_however_the_file_is_replaced() {
  plugin one/p.so "$(returning 1)"
  plugin two/p.so "$(returning 2)"
  touch -r one/p.so two/p.so
  for command in 'cp two/p.so live' 'cp -p two/p.so live' 'install two/p.so live' \
    'dd status=none conv=notrunc if=two/p.so of=live/p.so' 'rm -r live && cp -r two live'; do
    rm -rf live && cp -rp one live
    gives "1 2 1" live/ p.f "!$command" live/ p.f old
    cp -p one/p.so live
    GUARDED=1 gives "1 2 1" live/ p.f "!$command" live/ p.f old
  done
  gives "2 2" live/ p.f '!: >live/p.so' p.f
}

test_a_scan_survives_a_file_that_is_overwritten_all_the_time() {
  plugin one/p.so "$(returning 1)"
  plugin two/p.so "char pad[99999] = {1}; $(returning 2)"
  cp -r one live
  timeout 60 sh -c 'until [ -e stop ]; do cp two/p.so live && cp one/p.so live; done' &
  exits 0 "$host" rescan 5000 live/ '!touch stop'
  wait
}

test_an_upgrade_gets_its_own_inline_variables_and_tables() {
  local language=c++
  for n in 1 2; do
    plugin $n/p.so "inline long &count() { static long c = $n; return c; }
      inline const long *table() { static const long t[] = {${n}0}; return t; }
      inline thread_local long local = ${n}00;
      $(returning 'count() + *table() + local')" -std=c++17
  done
  gives "111 222 111" 1/ p.f '!cp 2/p.so 1' 1/ p.f old
}

test_an_upgrade_gets_its_own_bundled_library() {
  bundle one p 1
  bundle two p 2
  gives "1 2 1" one/ p.f '!cp two/lib/* one/lib' one/ p.f old
}

test_libraries_beside_the_directory_or_behind_a_link_are_bundled_too() {
  bundle one/plugins p 1 ../acme.libs
  bundle two/plugins p 2 ../acme.libs
  mkdir -p linked/lib && cp one/acme.libs/* . && ln -s ../../libdep.so.1 linked/lib
  plugin linked/p.so "long dep(void); $(returning 'dep()')" libdep.so.1 -Wl,-rpath,'$ORIGIN/lib'
  gives "1 2 1" linked/ p.f '!cp two/acme.libs/* .' linked/ p.f old
  gives "1 2 1" one/plugins/ p.f '!cp -r two/* one' one/plugins/ p.f old
}

test_a_large_framework_beside_the_directory_is_shared_and_not_copied() {
  bundle a/plugins p 1 ../lib
  bundle b/plugins q 2 ../lib
  truncate -s 65M a/lib/libdep.so.1
  gives "1 2" a/plugins/ p.f "!grep -q a/lib/libdep /proc/\$PPID/maps" b/plugins/ q.f
}

test_releases_do_not_share_a_library_that_they_register_with() {
  library 1/libdep.so 'long (*kernel)(void);'
  for n in 1 2; do
    plugin $n/p.so "extern long (*kernel)(void); static long own(void) { return $n; }
      __attribute__((constructor)) static void f(void) { kernel = own; } $(returning 'kernel()')" \
      -L1 -ldep -Wl,-rpath,'$ORIGIN'
  done
  gives "1 2 1" 1/ p.f '!cp 2/p.so 1' 1/ p.f old
}

test_a_bundled_library_does_not_stand_in_for_the_systems() {
  bundle a p 1
  bundle system unused 2
  plugin b/q.so "long dep(void); $(returning 'dep()')" system/lib/libdep.so.1
  LD_LIBRARY_PATH=$PWD/system/lib gives "1 2" a/ p.f b/ q.f
}

test_a_process_has_one_openmp_runtime() {
  for name in p q; do
    library $name/libomp.so.5 'long users; long join(void) { return ++users; }' -Wl,-soname,libomp.so.5
    plugin $name/$name.so "long join(void); $(returning 'join()')" $name/libomp.so.5 -Wl,-rpath,'$ORIGIN'
  done
  GUARDED=1 gives "1 2" p/ p.f q/ q.f
}

test_inline_variables_and_functions_are_one_with_those_of_a_library() {
  local language=c++ place header='inline long &count() { static long c; return c; }'
  for place in a/lib system; do
    rm -rf a
    library $place/libdep.so "$header void *set() { count() = 7; return (void *)count; }"
    for name in p q; do
      plugin a/$name.so "$header void *set(); $(returning 'set() ? count() : 0')" \
        -L$place -ldep -Wl,-rpath,"$PWD/$place"
    done
    gives "7 7" a/ p.f q.f
  done
  plugin b/p.so "$header void *set(); $(returning 'set() == (void *)count')" -Lsystem -ldep \
    -Wl,-rpath,'$ORIGIN'
  cp system/libdep.so b
  gives 1 b/ p.f
}

test_the_guard_tries_the_destructors_of_bundled_libraries() {
  bundle a p 1
  library a/lib/libdep.so.1 'long dep(void) { return 1; }
    __attribute__((destructor)) static void f(void) { __builtin_trap(); }' -Wl,--version-script=versions
  GUARDED=1 exits 0 "$host" a/ p.f
  holds stdout "crashed"
}

test_a_bundled_library_calls_back_into_the_release_that_uses_it() {
  library 1/lib/libdep.so 'long callback(void); long dep(void) { return callback(); }'
  for n in 1 2; do
    plugin $n/p.so "long dep(void); long callback(void) { return $n; } $(returning 'dep()')" \
      -L1/lib -ldep -Wl,-rpath,'$ORIGIN/lib'
  done
  gives "1 2 1" 1/ p.f '!cp 2/p.so 1' 1/ p.f old
}

test_plugins_that_bundle_one_soname_each_get_their_own() {
  bundle a p 1
  bundle b q 2
  bundle c/plugins r 3 ../lib
  bundle d/plugins s 4 ../lib
  bundle 'e:$LIB' t 5 .
  gives "1 2 3 4 5" a/ p.f b/ q.f c/plugins/ r.f d/plugins/ s.f 'e:$LIB/' t.f
  gives "3 4 1" c/plugins/ r.f d/plugins/ s.f a/ p.f
}

test_plugins_that_bundle_one_file_share_it_and_it_is_constructed_first() {
  library a/libbase.so 'long count; __attribute__((constructor)) static void f(void) { count += 10; }'
  library a/libdep.so 'extern long count; long dep(void) { return ++count; }' -La -lbase
  for name in p q; do
    plugin a/$name.so "long dep(void), first; $(returning first)
      __attribute__((constructor)) static void f(void) { first = dep(); }" \
      -La -ldep -Wl,--disable-new-dtags,-rpath,'${ORIGIN}'
  done
  gives "11 12" a/ p.f q.f
  exits 0 "$STITCH_BUILD_DIR/ffi-inspect" ./a
  equal "$(grep -c libdep stdout)" 0
}

test_a_plugin_finds_the_files_beside_it_from_its_constructor_on() {
  library a/lib/libextra.so 'long extra = 7;'
  local way number=0
  for way in '"libextra.so"' '"$ORIGIN/lib/libextra.so"' 'beside()'; do
    [[ -z ${SANITIZER_FLAGS:-} || $way = beside* ]] || continue # Their dlopen hides its caller.
    plugin a/p$((++number)).so "#include <dlfcn.h>
      #include <string.h>
      static long *found;
      static char *beside(void) {
        static char path[9999]; Dl_info info; dladdr(&found, &info);
        strcpy(strrchr(strcpy(path, info.dli_fname), '/'), \"/lib/libextra.so\"); return path; }
      __attribute__((constructor)) static void f(void) { found = dlsym(dlopen($way, RTLD_NOW), \"extra\"); }
      $(returning 'found ? *found : 0')" -Wl,-rpath,'$ORIGIN/lib'
    mkdir "only$number" && ln -s "../a/p$number.so" "only$number"
    gives 7 "only$number/" "p$number.f"
  done
}

test_a_file_that_the_host_loaded_keeps_its_static_data() {
  plugin a/p.so "long setting; $(returning setting)"
  gives 1 "=$PWD/a/p.so" a/ p.f
  gives 1 a/ "=$PWD/a/p.so" p.f
}

test_calls_reach_the_plugins_own_symbols() {
  local flags
  for flags in -O0 -Wl,-Ttext-segment=0x10000000 '-O2 -fno-plt -Wl,-z,now,-z,relro'; do
    # shellcheck disable=SC2086 # A list of words.
    plugin a/p.so "long host_variable = 1, early; __thread long host_local = 10;
      long host_function(void) { return 100; } long random(void) { return 1000; }
      long (*const volatile table[])(void) = {random};
      __attribute__((constructor)) static void f(void) { early = 100 * host_function(); }
      $(returning 'host_variable + host_local + host_function() + table[0]() + early')" $flags
    rm -rf again && cp -r a again
    gives "11111 11111" a/ p.f again/ p.f
  done
  library b/libdep.so 'long host_function(void) { return 5; }'
  plugin b/p.so "long host_function(void); $(returning 'host_function()')" -Lb -ldep -Wl,-rpath,'$ORIGIN'
  gives 5 b/ p.f
}

test_an_inline_function_is_the_plugins_own_and_an_inline_variable_is_shared() {
  language=c++ plugin a/p.so "inline long helper() { return 1; }
    inline long &shared() { static long count; return count; } $(returning 'helper() + shared()')"
  gives 71 a/ p.f
}

test_a_plugin_uses_the_hosts_allocator_even_if_it_has_its_own() {
  # shellcheck disable=SC2086 # A list of words.
  plugin a/p.so "char *strdup(const char *); long freed; void free(void *block) { freed++; }
    $(returning '(free(strdup("text")), freed)')" -fno-builtin ${SANITIZER_FLAGS:-}
  gives 0 a/ p.f
}

test_loading_leaves_the_hosts_settings_alone() {
  library lib/libfast.so 'int unused;' -Ofast
  plugin a/p.so "#include <fenv.h>
    #include <locale.h>
    #include <sched.h>
    #include <signal.h>
    #include <sys/stat.h>
    #include <unistd.h>
    __attribute__((constructor)) static void meddle(void) {
      sigset_t all; cpu_set_t one = {0}; sigfillset(&all); CPU_SET(sched_getcpu(), &one);
      fesetround(FE_UPWARD); signal(SIGINT, SIG_IGN); sigprocmask(SIG_BLOCK, &all, 0);
      sched_setaffinity(0, sizeof one, &one); umask(0); setlocale(LC_ALL, \"C.UTF-8\"); chdir(\"/\"); }
    $(returning 1)" -Ofast -lm
  plugin a/q.so "$(returning 2)" -Wl,--no-as-needed -Llib -lfast -Wl,-rpath,"$PWD/lib"
  local before
  before=$("$host" settings)
  gives "${before}1 2" a/ settings p.f q.f
}

test_code_outlives_its_registry_and_scanning_again_adds_nothing() {
  bundle a q 2
  plugin a/p.so "#include <pthread.h>
    #include <unistd.h>
    static void *spin(void *unused) { for (;;) usleep(100); }
    $(returning 'pthread_create(&(pthread_t){0}, 0, spin, 0)')" -pthread
  plugin a/missing.so "long absent(void); $(returning 'absent()')"
  exits 0 "$host" a/ p.f release memory '!touch a/*.so; sleep 0.1' rescan 50 a/ memory
  local words
  read -ra words <stdout || true
  equal "${words[0]} ${words[2]}" "0 ${words[1]}"
}

test_a_half_written_file_is_refused_without_a_guard() {
  plugin whole/p.so "__asm__(\".text; .fill 20000, 1, 0x90\"); $(returning 1)"
  plugin a/q.so "$(returning 2)"
  local size part
  size=$(stat -c %s whole/p.so)
  for part in 0 3 70 600 4100 $((size / 2)) $((size - 64)); do
    head -c "$part" whole/p.so >a/p.so
    exits 0 "$host" a/ p.f q.f
    holds stdout "cut short"
    truncate -s "$size" a/p.so
    exits 0 "$host" a/ p.f q.f
    holds stdout "a/p.so was refused"
    equal "$(tail -c 3 stdout)" " 2 "
  done
  cp whole/p.so a && dd status=none conv=notrunc bs=4096 seek=2 count=1 if=/dev/zero of=a/p.so
  exits 0 "$host" a/ p.f
  holds stdout "half written"
}

test_a_fault_in_a_bundled_library_names_it() {
  bundle a p 1
  library a/lib/libdep.so.1 'long absent(void); long dep(void) { return absent(); }' \
    -Wl,--version-script=versions
  exits 0 "$host" a/ p.f '!truncate -s 900 a/lib/libdep.so.1' a/ p.f
  holds stdout "libdep.so.1: undefined symbol: absent" '"libdep.so.1": it is cut short'
}

test_files_can_be_mapped_in_place() {
  bundle a p 1
  STITCH_PLUGINS_IN_PLACE=1 exits 0 "$host" a/ p.f memory
  holds stdout "1 0,"
}

test_gdb_stops_in_a_plugin_and_shows_its_source() {
  gdb -q -batch -ex run /bin/true 2>&1 | grep -q 'exited normally' || skip "gdb cannot run here"
  plugin a/p.so "static long value(void) { long answer = 42;
    return answer; }" -g
  ASAN_OPTIONS=detect_leaks=0 exits 0 gdb -q -batch -nx -ex 'set breakpoint pending on' \
    -ex 'break value' -ex run -ex next -ex 'print answer' --args "$host" a/ p.f
  holds stdout '= 42'
}

test_perf_names_a_plugins_functions() {
  perf record -q -e cpu-clock -o perf.data true 2>/dev/null || skip "perf cannot run here"
  plugin a/p.so "static long value(void) { for (volatile long i = 0; i < 1e8; i++); return 1; }"
  exits 0 perf record -q -N -e cpu-clock -o perf.data "$host" a/ p.f
  exits 0 perf report -i perf.data --stdio --sort dso,symbol
  grep -E 'p\.so +\[\.\] value' stdout
}

run_tests
