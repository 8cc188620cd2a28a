libcore_la_SOURCES += core/cuda/open.h core/cuda/absent.c
