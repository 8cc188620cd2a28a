EXTRA_PROGRAMS += bench/scale/scale
BENCH_TARGETS += bench/scale/scale
bench_scale_scale_SOURCES = bench/scale/scale.c bench/scale/scale.h bench/scale/growth.c \
  bench/scale/plugin.c bench/scale/upkeep.c
bench_scale_scale_LDADD = libstitch.la
bench_scale_scale_LDFLAGS = -no-install
EXTRA_DIST += bench/scale/run
