libcore_la_SOURCES += \
  core/program/builder.h \
  core/program/call.c \
  core/program/call_attrs.c \
  core/program/declaration.c \
  core/program/freeze.c \
  core/program/infer.c core/program/infer.h \
  core/program/inline.c \
  core/program/metadata.c core/program/metadata.h \
  core/program/program.c core/program/program.h \
  core/program/query.c \
  core/program/value.c
