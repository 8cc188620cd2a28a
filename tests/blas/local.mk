if HAVE_OPENBLAS
if HAVE_CRITERION
check_PROGRAMS += tests/blas/blas.test
TESTS += tests/blas/blas.test
tests_blas_blas_test_SOURCES = tests/blas/product.c tests/blas/product.h tests/blas/gemm.c \
  tests/blas/libraries.c
tests_blas_blas_test_LDADD = $(TEST_LIBS)

if HAVE_CUDA
check_LTLIBRARIES += tests/blas/mock.la tests/blas/reference.la
tests_blas_reference_la_SOURCES = tests/blas/reference.c
tests_blas_reference_la_CPPFLAGS = $(plugins_blas_blas_la_CPPFLAGS)
tests_blas_reference_la_LDFLAGS = $(UNINSTALLED_PLUGIN_LDFLAGS)
tests_blas_mock_la_SOURCES = tests/blas/mock.c
tests_blas_mock_la_LDFLAGS = $(UNINSTALLED_PLUGIN_LDFLAGS)
EXTRA_tests_blas_blas_test_DEPENDENCIES = tests/blas/mock.la
tests/blas/mock.lo: tests/blas/mock.fatbin
endif
endif
endif
EXTRA_DIST += tests/blas/mock.cu tests/blas/mock.h
CLEANFILES += tests/blas/mock.fatbin
tests/blas/mock.fatbin: tests/blas/mock.h
