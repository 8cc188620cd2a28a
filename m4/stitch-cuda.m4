# STITCH_CHECK_CUDA: finds the toolkit. Nothing links against it; the driver is opened at run time.
AC_DEFUN([STITCH_CHECK_CUDA], [
  AC_ARG_WITH([cuda],
    [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@], [the CUDA Toolkit, 12.0 or later (default: if found)])],
    [], [with_cuda=auto])
  AS_CASE([$with_cuda],
    [no], [NVCC=],
    [yes|auto], [AC_PATH_PROG([NVCC], [nvcc], [], [${CUDA_HOME:-/nonexistent}/bin:$PATH:/usr/local/cuda/bin])],
    [AC_PATH_PROG([NVCC], [nvcc], [], [$with_cuda/bin])])

  have_cuda=no
  AS_IF([test -n "$NVCC"], [
    cuda_home=$(dirname "$(dirname "$(readlink -f "$NVCC")")")
    cuda_include=
    AS_IF([test "$cuda_home" != /usr], [cuda_include="-isystem $cuda_home/include"])
    stitch_saved_cppflags=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS $cuda_include"
    AC_CHECK_TYPE([PFN_cuGetProcAddress_v12000], [have_cuda=yes], [], [#include <cudaTypedefs.h>])
    CPPFLAGS=$stitch_saved_cppflags])

  AS_IF([test "$have_cuda" = yes], [
    CUDA_CPPFLAGS="$cuda_include -DSTITCH_HAVE_CUDA=1"
    for stitch_sm in 80 90 100; do
      AS_IF(["$NVCC" --list-gpu-code | grep -qx "sm_$stitch_sm"],
        [NVCC_ARCHS="$NVCC_ARCHS -gencode arch=compute_$stitch_sm,code=sm_$stitch_sm"])
    done
    NVCC_ARCHS="$NVCC_ARCHS -gencode arch=compute_80,code=compute_80"
    # Uncompressed, so that the stand-in driver of the tests can read the PTX.
    AS_IF(["$NVCC" --help | grep -q -e --no-compress],
      [NVCC_UNCOMPRESSED=--no-compress], [NVCC_UNCOMPRESSED="-Xfatbin -compress=false"])],
    [test "$with_cuda" != auto && test "$with_cuda" != no],
    [AC_MSG_ERROR([CUDA was asked for, but no toolkit of version 12.0 or later was found])])
  AC_SUBST([CUDA_CPPFLAGS])
  AC_SUBST([NVCC_ARCHS])
  AC_SUBST([NVCC_UNCOMPRESSED])
  AM_CONDITIONAL([HAVE_CUDA], [test "$have_cuda" = yes])
])
