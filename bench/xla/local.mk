# The handler is compiled when the benchmark runs, against the jaxlib that it is compared with.
EXTRA_DIST += bench/xla/run bench/xla/requirements.txt bench/xla/chain.py bench/xla/handler.cc \
  bench/xla/handler.xla.json
