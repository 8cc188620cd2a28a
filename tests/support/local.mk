TEST_LIBS = tests/support/libsupport.la libcore.la $(CRITERION_LIBS) -lm
if HAVE_CRITERION
check_LTLIBRARIES += tests/support/libsupport.la
tests_support_libsupport_la_SOURCES = tests/support/support.c tests/support/support.h \
  tests/support/each_isa.h
endif
