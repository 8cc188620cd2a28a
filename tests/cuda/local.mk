if HAVE_CUDA
if HAVE_CRITERION
check_PROGRAMS += tests/cuda/cuda.test
TESTS += tests/cuda/cuda.test
tests_cuda_cuda_test_SOURCES = tests/cuda/rules.c
tests_cuda_cuda_test_LDADD = tests/exec/libfixtures.la $(TEST_LIBS)

TESTS += tests/cuda/bundle.sh
endif
endif
EXTRA_DIST += tests/cuda/bundle.sh
