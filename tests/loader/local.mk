check_PROGRAMS += tests/loader/host
tests_loader_host_SOURCES = tests/loader/host.c
tests_loader_host_LDADD = libcore.la
tests_loader_host_LDFLAGS = -export-dynamic
TESTS += tests/loader/loader.sh
EXTRA_DIST += tests/loader/loader.sh tests/loader/plugin.h
