libcore_la_SOURCES += \
  core/format/document.c core/format/document.h \
  core/format/file.c \
  core/format/literal.c core/format/literal.h \
  core/format/migration.c core/format/migration.h \
  core/format/node.c core/format/node.h \
  core/format/output.c core/format/output.h \
  core/format/read.c \
  core/format/step.c core/format/step.h \
  core/format/tokens.c core/format/tokens.h \
  core/format/write.c core/format/write.h
