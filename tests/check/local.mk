if HAVE_CRITERION
check_PROGRAMS += tests/check/verify.test
TESTS += tests/check/verify.test
tests_check_verify_test_SOURCES = tests/check/verify.c
tests_check_verify_test_LDADD = $(TEST_LIBS)
endif
