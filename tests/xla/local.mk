if HAVE_CRITERION
check_PROGRAMS += tests/xla/xla.test
TESTS += tests/xla/xla.test
tests_xla_xla_test_SOURCES = tests/xla/calls.c tests/xla/handlers.c tests/xla/handlers.h \
  tests/xla/manifests.c tests/xla/rig.c tests/xla/rig.h tests/xla/services.c \
  tests/registry/stage.c tests/registry/stage.h
tests_xla_xla_test_LDADD = $(TEST_LIBS)
EXTRA_tests_xla_xla_test_DEPENDENCIES = tests/xla/libhandlers.so plugins/bundled/.stamp
if HAVE_CUDA
tests_xla_xla_test_SOURCES += tests/xla/cuda.c tests/xla/cuda_handlers.c tests/xla/cuda_handlers.h
endif
endif

tests/xla/libhandlers.so: tests/xla/handlers.c tests/xla/handlers.h core/adapters/xla/abi.h
	$(LINK_FIXTURE) -pthread -I$(srcdir) -I$(srcdir)/core $(srcdir)/tests/xla/handlers.c
check_DATA += tests/xla/libhandlers.so
CLEANFILES += tests/xla/libhandlers.so

TESTS += tests/xla/binding.sh
EXTRA_DIST += tests/xla/binding.sh tests/xla/binding.cc tests/xla/binding.xla.json \
  tests/xla/compare.py tests/xla/layout.cc

.PHONY: distclean-jaxlib
distclean-local: distclean-jaxlib
distclean-jaxlib:
	rm -rf tests/xla/jaxlib
