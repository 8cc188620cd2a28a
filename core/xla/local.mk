libcore_la_SOURCES += core/xla/abi.h
