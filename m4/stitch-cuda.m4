# STITCH_CHECK_CUDA: finds the toolkit. The product does not link against it; the driver is opened at run time.
AC_DEFUN([STITCH_CHECK_CUDA], [
  AC_ARG_WITH([cuda],
    [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@], [the CUDA Toolkit, 12.0 or later (default: if found)])],
    [], [with_cuda=auto])
  AS_CASE([$with_cuda],
    [no], [NVCC=],
    [yes|auto], [AC_PATH_PROG([NVCC], [nvcc], [], [${CUDA_HOME:-/nonexistent}/bin:$PATH:/usr/local/cuda/bin])],
    [AC_PATH_PROG([NVCC], [nvcc], [], [$with_cuda/bin])])

  have_cuda=no have_nvrtc=no
  AS_IF([test -n "$NVCC"], [
    cuda_home=$(dirname "$(dirname "$(readlink -f "$NVCC")")")
    cuda_include=
    AS_IF([test "$cuda_home" != /usr], [cuda_include="-isystem $cuda_home/include"])
    stitch_saved_cppflags=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS $cuda_include"
    AC_CHECK_TYPE([PFN_cuGetProcAddress_v12000], [have_cuda=yes], [], [#include <cudaTypedefs.h>])
    # Only a test uses NVRTC.
    AC_CHECK_HEADER([nvrtc.h], [have_nvrtc=$have_cuda], [], [/* nothing else */])
    NVRTC_LIBS=-lnvrtc
    AS_IF([test "$cuda_home" != /usr], [for stitch_dir in "$cuda_home/lib" "$cuda_home/lib64"; do
      test ! -e "$stitch_dir/libnvrtc.so" || NVRTC_LIBS="-L$stitch_dir -R$stitch_dir -lnvrtc"
    done])
    CPPFLAGS=$stitch_saved_cppflags])

  AS_IF([test "$have_cuda" = yes], [
    CUDA_CPPFLAGS="$cuda_include -DSTITCH_HAVE_CUDA=1"
    for stitch_sm in 75 80 90 100 120; do
      AS_IF(["$NVCC" --list-gpu-code | grep -qx "sm_$stitch_sm"],
        [NVCC_ARCHS="$NVCC_ARCHS -gencode arch=compute_$stitch_sm,code=sm_$stitch_sm"])
    done
    # For cards that have no cubin here. The stand-in driver needs the older to pose as an older card.
    for stitch_sm in 75 90; do
      NVCC_ARCHS="$NVCC_ARCHS -gencode arch=compute_$stitch_sm,code=compute_$stitch_sm"
    done
    # Uncompressed, so that the stand-in driver of the tests can read the PTX.
    AS_IF(["$NVCC" --help | grep -q -e --no-compress],
      [NVCC_UNCOMPRESSED=--no-compress], [NVCC_UNCOMPRESSED="-Xfatbin -compress=false"])],
    [test "$with_cuda" != auto && test "$with_cuda" != no],
    [AC_MSG_ERROR([CUDA was asked for, but no toolkit of version 12.0 or later was found])])
  AC_SUBST([CUDA_CPPFLAGS])
  AC_SUBST([NVCC_ARCHS])
  AC_SUBST([NVCC_UNCOMPRESSED])
  AC_SUBST([NVRTC_LIBS])
  AM_CONDITIONAL([HAVE_NVRTC], [test "$have_nvrtc" = yes])
  AM_CONDITIONAL([HAVE_CUDA], [test "$have_cuda" = yes])
])
