if HAVE_CRITERION
check_PROGRAMS += tests/llama/step.test
TESTS += tests/llama/step.test
tests_llama_step_test_SOURCES = tests/llama/step.c tests/llama/tiny.c tests/llama/tiny.h
tests_llama_step_test_LDADD = $(LLAMA_LIBS) $(TEST_LIBS) $(JANSSON_LIBS)
endif
TESTS += tests/llama/llama.sh
EXTRA_DIST += tests/llama/llama.sh tests/llama/compare_transformers.py
