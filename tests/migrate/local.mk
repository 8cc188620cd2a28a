TESTS += tests/migrate/migrate.sh
EXTRA_DIST += tests/migrate/migrate.sh
# The tests read these.
EXTRA_DIST += docs/migration.md docs/program-format.md docs/program.schema.json
