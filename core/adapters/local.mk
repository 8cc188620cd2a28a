libcore_la_SOURCES += \
  core/adapters/attrs.c core/adapters/attrs.h \
  core/adapters/manifest.c core/adapters/manifest.h \
  core/adapters/narrow.c \
  core/adapters/signature.c core/adapters/signature.h
