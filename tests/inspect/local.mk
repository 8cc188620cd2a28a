TESTS += tests/inspect/ffi-inspect.sh
INSPECT_FIXTURES = tests/inspect/ways.so tests/inspect/nodelete.so tests/inspect/unique.so
check_DATA += $(INSPECT_FIXTURES)
CLEANFILES += $(INSPECT_FIXTURES)
EXTRA_DIST += tests/inspect/ffi-inspect.sh tests/inspect/ways.c tests/inspect/unique.c

tests/inspect/ways.so: tests/inspect/ways.c include/stitch/plugin.h
	$(LINK_FIXTURE) $(srcdir)/tests/inspect/ways.c
tests/inspect/nodelete.so: tests/inspect/ways.c include/stitch/plugin.h
	$(LINK_FIXTURE) $(srcdir)/tests/inspect/ways.c -Wl,-z,nodelete
tests/inspect/unique.so: tests/inspect/unique.c include/stitch/plugin.h
	$(LINK_FIXTURE) $(srcdir)/tests/inspect/unique.c
