if HAVE_CRITERION
check_PROGRAMS += tests/plan/plan.test
TESTS += tests/plan/plan.test
tests_plan_plan_test_SOURCES = tests/plan/sketch.c tests/plan/sketch.h tests/plan/oracle.c \
  tests/plan/heap.h tests/plan/edges.c tests/plan/arena.c tests/plan/scale.c
tests_plan_plan_test_LDADD = $(TEST_LIBS)
endif
