# STITCH_BUILD_FLAGS: warnings and sanitizers.
AC_DEFUN([STITCH_BUILD_FLAGS], [
  WARNING_FLAGS="-Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wno-missing-field-initializers"
  AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
  AS_IF([test "$enable_werror" = yes], [WARNING_FLAGS="$WARNING_FLAGS -Werror"])
  AC_SUBST([WARNING_FLAGS])

  AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers], [build with AddressSanitizer, UBSan and checks of invariants])])
  AS_IF([test "$enable_sanitizers" = yes],
    [SANITIZER_FLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"
     AC_DEFINE([STITCH_CHECK_INVARIANTS], [1], [Trap where an invariant fails.])])
  AC_SUBST([SANITIZER_FLAGS])
  AM_CONDITIONAL([SANITIZED], [test "$enable_sanitizers" = yes])
])
