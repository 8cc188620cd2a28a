if HAVE_CRITERION
check_PROGRAMS += tests/base/base.test
TESTS += tests/base/base.test
tests_base_base_test_SOURCES = tests/base/containers.c tests/base/expressions.c \
  tests/base/sizes.c tests/base/values.c
tests_base_base_test_LDADD = $(TEST_LIBS)
endif
