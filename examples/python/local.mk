# Run by python/tests/test_llama.py.
EXTRA_DIST += examples/python/README.md examples/python/llama.py examples/python/requirements.txt
