EXTRA_LTLIBRARIES += bench/jax/peer.la
BENCH_TARGETS += bench/jax/peer.la
bench_jax_peer_la_SOURCES = bench/jax/peer.c
bench_jax_peer_la_LIBADD = bench/graphs/libkernels.la
bench_jax_peer_la_LDFLAGS = $(UNINSTALLED_PLUGIN_LDFLAGS)

EXTRA_DIST += bench/jax/run bench/jax/chain.py bench/jax/requirements.txt
