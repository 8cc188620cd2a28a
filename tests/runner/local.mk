check_LTLIBRARIES += tests/runner/fixture.la
tests_runner_fixture_la_SOURCES = tests/runner/fixture.c
tests_runner_fixture_la_LDFLAGS = $(UNINSTALLED_PLUGIN_LDFLAGS)
EXTRA_DIST += tests/runner/files tests/runner/make_files.py

if HAVE_CRITERION
check_PROGRAMS += tests/runner/common.test
TESTS += tests/runner/common.test
tests_runner_common_test_SOURCES = tests/runner/common.h tests/runner/frame.c tests/runner/npy.c \
  tests/runner/folder.h tests/runner/on_disk.c tests/runner/safetensors.c \
  tests/runner/saved_again.c tests/runner/signals.c
tests_runner_common_test_LDADD = tools/common/libtools.la $(TEST_LIBS)
endif

runner_scripts = tests/runner/ffi-run.sh tests/runner/inputs.sh tests/runner/demo.sh \
  tests/runner/installed.sh
TESTS += $(runner_scripts)
EXTRA_DIST += $(runner_scripts) tests/runner/tap.sh
