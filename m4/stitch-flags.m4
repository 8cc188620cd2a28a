# STITCH_BUILD_FLAGS: warnings, sanitizers, and how plugins are linked.
AC_DEFUN([STITCH_BUILD_FLAGS], [
  WARNING_FLAGS="-Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wno-missing-field-initializers"
  AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
  AS_IF([test "$enable_werror" = yes], [WARNING_FLAGS="$WARNING_FLAGS -Werror"])
  AC_SUBST([WARNING_FLAGS])

  AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers], [build with AddressSanitizer and UBSan])])
  AS_IF([test "$enable_sanitizers" = yes],
    [SANITIZER_FLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"])
  AC_SUBST([SANITIZER_FLAGS])
  AM_CONDITIONAL([SANITIZED], [test "$enable_sanitizers" = yes])

  # A module that is never installed needs an -rpath, or libtool makes a static archive of it.
  AC_SUBST([PLUGIN_LDFLAGS], ["-module -avoid-version -shared"])
  AC_SUBST([UNINSTALLED_PLUGIN_LDFLAGS], ["$PLUGIN_LDFLAGS -rpath /nowhere"])
])
