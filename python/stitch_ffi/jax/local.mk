PYTHON_MODULES += python/stitch_ffi/_jax.pyi python/stitch_ffi/jax/__init__.py \
  python/stitch_ffi/jax/_function.py python/stitch_ffi/jax/_gradient.py \
  python/stitch_ffi/jax/_lowering.py python/stitch_ffi/jax/_operation.py \
  python/stitch_ffi/jax/_primitive.py python/stitch_ffi/jax/_sharding.py

jax_handler_sources = python/ext/jax/handler.c python/ext/jax/handler.h python/ext/jax/site.c \
  python/ext/jax/site.h
PYTHON_EXTENSIONS += python/stitch_ffi/_jax.la
python_stitch_ffi__jax_la_CPPFLAGS = $(EXTENSION_CPPFLAGS)
python_stitch_ffi__jax_la_LDFLAGS = $(UNINSTALLED_PLUGIN_LDFLAGS) $(EXTENSION_LINK)
python_stitch_ffi__jax_la_DEPENDENCIES = libstitch.la
python_stitch_ffi__jax_la_SOURCES = python/ext/jax/module.c $(jax_handler_sources)
