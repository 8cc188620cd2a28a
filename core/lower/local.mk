libcore_la_SOURCES += \
  core/lower/lower.c \
  core/lower/lowered.c core/lower/lowered.h
