EXTRA_PROGRAMS += bench/scan/scan
bench_scan_scan_SOURCES = bench/scan/scan.c
bench_scan_scan_LDADD = libcore.la
BENCH_TARGETS += bench/scan/scan$(EXEEXT) bench/scan/plugin.so
EXTRA_DIST += bench/scan/run bench/scan/plugin.c

bench/scan/plugin.so: bench/scan/plugin.c include/stitch/plugin.h
	$(LINK_FIXTURE) $(CFLAGS) $(srcdir)/bench/scan/plugin.c
