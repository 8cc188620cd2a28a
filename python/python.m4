# STITCH_CHECK_PYTHON: finds the headers of Python 3.11 or later, whose stable ABI the binding uses.
AC_DEFUN([STITCH_CHECK_PYTHON], [
  AC_ARG_VAR([PYTHON], [the Python interpreter (default: python3)])
  AC_ARG_WITH([python],
    [AS_HELP_STRING([--with-python], [the Python binding, for 3.11 or later (default: if found)])],
    [], [with_python=auto])
  : "${PYTHON:=python3}"
  have_python=no
  AS_IF([test "$with_python" != no], [
    AC_MSG_CHECKING([for the headers of Python 3.11 or later])
    python_include=$("$PYTHON" -c 'import sys, sysconfig
if sys.version_info >= (3, 11): print(sysconfig.get_path("include"))' 2>/dev/null)
    AS_IF([test -f "$python_include/Python.h"],
      [have_python=yes PYTHON_CPPFLAGS="-isystem $python_include"])
    AC_MSG_RESULT([$have_python])])
  AS_IF([test "$with_python$have_python" = yesno],
    [AC_MSG_ERROR([$PYTHON is older than 3.11 or lacks its headers (Debian: python3-dev)])])
  AC_SUBST([PYTHON_CPPFLAGS])
  AM_CONDITIONAL([HAVE_PYTHON], [test "$have_python" = yes])
])
