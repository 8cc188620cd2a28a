libcore_la_SOURCES += core/cpu/cpu.h core/cpu/device.c
