check_LTLIBRARIES += tests/runner/fixture.la
tests_runner_fixture_la_SOURCES = tests/runner/fixture.c
tests_runner_fixture_la_LDFLAGS = -module $(UNINSTALLED_PLUGIN_LDFLAGS)
EXTRA_DIST += tests/runner/files tests/runner/make_files.py
