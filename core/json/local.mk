libbase_la_SOURCES += \
  core/json/diagnostics.c core/json/diagnostics.h \
  core/json/document.c core/json/document.h \
  core/json/field.c core/json/field.h \
  core/json/literal.c core/json/literal.h \
  core/json/load.c \
  core/json/parse.c core/json/parse.h \
  core/json/tokens.h \
  core/json/value.c core/json/value.h \
  core/json/writer.c core/json/writer.h
