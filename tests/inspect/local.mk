TESTS += tests/inspect/ffi-inspect.sh
INSPECT_FIXTURES = tests/inspect/ways.so
check_DATA += $(INSPECT_FIXTURES)
CLEANFILES += $(INSPECT_FIXTURES)
EXTRA_DIST += tests/inspect/ffi-inspect.sh tests/inspect/ways.c

tests/inspect/ways.so: tests/inspect/ways.c include/stitch/plugin.h
	$(LINK_FIXTURE) $(srcdir)/tests/inspect/ways.c
