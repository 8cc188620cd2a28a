if HAVE_OPENBLAS
# Both libraries are opened at run time, so only their headers are needed here.
plugin_LTLIBRARIES += plugins/blas/blas.la
plugins_blas_blas_la_SOURCES = plugins/blas/gemm.h plugins/blas/gemm.c plugins/blas/library.c \
  plugins/blas/openblas.c plugins/blas/cublas.c plugins/blas/plugin.c
plugins_blas_blas_la_CPPFLAGS = $(AM_CPPFLAGS) $(OPENBLAS_CFLAGS:-I%=-isystem %)
plugins_blas_blas_la_LDFLAGS = $(PLUGIN_LDFLAGS)
endif
