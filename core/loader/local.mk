libcore_la_SOURCES += \
  core/loader/bind.c \
  core/loader/copy.c \
  core/loader/dependencies.c \
  core/loader/elf.c core/loader/elf.h \
  core/loader/host_state.c core/loader/host_state.h \
  core/loader/library.c core/loader/library.h \
  core/loader/load.h \
  core/loader/loaded.c core/loader/loaded.h
