if HAVE_CRITERION
check_PROGRAMS += tests/nn/nn.test
TESTS += tests/nn/nn.test
tests_nn_nn_test_SOURCES = tests/nn/harness.c tests/nn/harness.h tests/nn/attention.c \
  tests/nn/embedding.c tests/nn/graph.c tests/nn/linear.c tests/nn/refusals.c tests/nn/rms_norm.c \
  tests/nn/rope.c tests/nn/softmax.c
tests_nn_nn_test_LDADD = $(TEST_LIBS)
endif
