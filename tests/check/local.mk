if HAVE_CRITERION
check_PROGRAMS += tests/check/verify.test
TESTS += tests/check/verify.test
tests_check_verify_test_SOURCES = tests/check/compare.c tests/check/verify.c
tests_check_verify_test_LDADD = $(TEST_LIBS)
endif

check_LTLIBRARIES += tests/check/broken.la
tests_check_broken_la_SOURCES = tests/check/broken.c tests/check/broken.h
tests_check_broken_la_LDFLAGS = $(UNINSTALLED_PLUGIN_LDFLAGS)
EXTRA_DIST += tests/check/broken.cu
if HAVE_CUDA
tests/check/broken.lo: tests/check/broken.fatbin
tests/check/broken.fatbin: tests/check/broken.h
CLEANFILES += tests/check/broken.fatbin
endif

check_LTLIBRARIES += tests/check/unusual.la
tests_check_unusual_la_SOURCES = tests/check/unusual.c
tests_check_unusual_la_LDFLAGS = $(UNINSTALLED_PLUGIN_LDFLAGS)
tests_check_unusual_la_LIBADD = -lm

check_LTLIBRARIES += tests/check/cxx.la
tests_check_cxx_la_SOURCES = tests/check/cxx.cc
tests_check_cxx_la_LDFLAGS = $(UNINSTALLED_PLUGIN_LDFLAGS)

TESTS += tests/check/ffi-check.sh
# tests/runner/installed.sh runs the tests of authors.sh, against its installed copy.
EXTRA_DIST += tests/check/ffi-check.sh tests/check/authors.sh
