CFLAGS ?= -O2 -Wall
NVCC ?= $(shell command -v nvcc)
# Code for each card, and uncompressed PTX for those that come later and for the stand-in driver.
NVCCFLAGS ?= -O3 -arch=all-major -gencode arch=compute_75,code=compute_75 -Xfatbin -compress=false
plugindir ?= $(shell pkg-config --variable=plugindir stitch)

# With no nvcc, the plugin has its CPU side alone.
KERNELS = $(if $(NVCC),kernels.fatbin)

acme.so: acme.c axpy.h $(KERNELS)
	$(CC) -shared -fPIC -fvisibility=hidden $(shell pkg-config --cflags stitch) \
	  $(if $(KERNELS),-DHAVE_KERNELS) $(CPPFLAGS) $(CFLAGS) acme.c $(LDFLAGS) -o $@

kernels.fatbin: kernels.cu axpy.h
	$(NVCC) -fatbin $(NVCCFLAGS) kernels.cu -o $@

check: acme.so
	ffi-check acme.so

install: acme.so
	install -D acme.so "$(DESTDIR)$(plugindir)/acme.so"

clean:
	rm -f acme.so kernels.fatbin

.PHONY: check install clean
