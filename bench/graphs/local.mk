# The peers are compiled when the benchmark runs, once it has fetched them.
bench_graphs_libraries = bench/graphs/libkernels.la bench/graphs/floor.la bench/graphs/stitch.la
EXTRA_LTLIBRARIES += $(bench_graphs_libraries)
BENCH_TARGETS += $(bench_graphs_libraries)

bench_graphs_libkernels_la_SOURCES = bench/graphs/kernels.c bench/graphs/contender.h
bench_graphs_libkernels_la_LDFLAGS = -avoid-version -shared -rpath /nowhere
bench_graphs_floor_la_SOURCES = bench/graphs/floor.c
bench_graphs_floor_la_LIBADD = bench/graphs/libkernels.la
bench_graphs_floor_la_LDFLAGS = $(UNINSTALLED_PLUGIN_LDFLAGS)
bench_graphs_stitch_la_SOURCES = bench/graphs/stitch.c bench/host.h
bench_graphs_stitch_la_LIBADD = bench/graphs/libkernels.la libstitch.la
bench_graphs_stitch_la_LDFLAGS = $(UNINSTALLED_PLUGIN_LDFLAGS)

EXTRA_DIST += bench/graphs/run bench/graphs/requirements.txt \
  bench/graphs/contenders.py bench/graphs/graphs.py bench/graphs/workloads.py \
  bench/graphs/onnxruntime.cc bench/graphs/taskflow.cc bench/graphs/tbb.cc bench/graphs/xla.cc
