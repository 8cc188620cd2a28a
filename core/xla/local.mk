libcore_la_SOURCES += \
  core/xla/abi.h \
  core/xla/adapter.c core/xla/adapter.h \
  core/xla/attrs.c core/xla/attrs.h \
  core/xla/device.c core/xla/device.h \
  core/xla/encode.c \
  core/xla/manifest.c core/xla/manifest.h \
  core/xla/services.c core/xla/services.h \
  core/xla/signature.c core/xla/signature.h \
  core/xla/site.c core/xla/site.h \
  core/xla/workers.c core/xla/workers.h
