TESTS += tests/migrate/migrate.sh
EXTRA_DIST += tests/migrate/migrate.sh
# The tests read these.
