if HAVE_CUDA
if HAVE_CRITERION
check_PROGRAMS += tests/cuda/cuda.test
TESTS += tests/cuda/cuda.test
tests_cuda_cuda_test_SOURCES = tests/cuda/rules.c
tests_cuda_cuda_test_LDADD = tests/exec/libfixtures.la $(TEST_LIBS)
endif
endif
