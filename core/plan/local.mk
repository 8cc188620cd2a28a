libcore_la_SOURCES += core/plan/plan.c core/plan/plan.h
