libcore_la_SOURCES += core/cuda/open.h
if HAVE_CUDA
libcore_la_SOURCES += \
  core/cuda/capture.c \
  core/cuda/clusters.c \
  core/cuda/code.c \
  core/cuda/device.c core/cuda/device.h \
  core/cuda/driver.c core/cuda/driver.h \
  core/cuda/emit.c \
  core/cuda/failures.c \
  core/cuda/graph.c \
  core/cuda/host_capture.c \
  core/cuda/host.c \
  core/cuda/image.c core/cuda/image.h \
  core/cuda/modules.c core/cuda/modules.h \
  core/cuda/node.c \
  core/cuda/runner.c core/cuda/runner.h
else
libcore_la_SOURCES += core/cuda/absent.c
endif
