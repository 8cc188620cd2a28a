EXTRA_DIST += bench/tracing/run bench/tracing/tracing.py bench/tracing/requirements.txt
