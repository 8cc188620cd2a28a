libcore_la_SOURCES += \
  core/plan/conflicts.c core/plan/conflicts.h \
  core/plan/placement.c core/plan/placement.h \
  core/plan/order.c core/plan/order.h \
  core/plan/plan.c core/plan/plan.h \
  core/plan/sort.c core/plan/sort.h \
  core/plan/space.c core/plan/space.h
