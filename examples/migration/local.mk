# Three releases of one plugin, and a program that each has saved.
noinst_LTLIBRARIES += examples/migration/v1/tone.la
examples_migration_v1_tone_la_SOURCES = examples/migration/v1/tone.c
examples_migration_v1_tone_la_LDFLAGS = -module $(UNINSTALLED_PLUGIN_LDFLAGS)
examples_migration_v1_tone_la_LIBADD = -lm

noinst_LTLIBRARIES += examples/migration/v2/tone.la
examples_migration_v2_tone_la_SOURCES = examples/migration/v2/tone.c
examples_migration_v2_tone_la_LDFLAGS = -module $(UNINSTALLED_PLUGIN_LDFLAGS)
examples_migration_v2_tone_la_LIBADD = -lm

noinst_LTLIBRARIES += examples/migration/v3/tone.la
examples_migration_v3_tone_la_SOURCES = examples/migration/v3/tone.c
examples_migration_v3_tone_la_LDFLAGS = -module $(UNINSTALLED_PLUGIN_LDFLAGS)
examples_migration_v3_tone_la_LIBADD = -lm

EXTRA_DIST += examples/migration/tone.h examples/migration/amount.h \
  examples/migration/v1/program.json examples/migration/v2/program.json \
  examples/migration/v3/program.json
