# Gathers the bundled plugins in one directory of the build tree, as an installation does.
noinst_DATA += plugins/bundled/.stamp
plugins/bundled/.stamp: $(plugin_LTLIBRARIES)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && for la in $(plugin_LTLIBRARIES); do \
	  name=$$(basename $$la .la).so; \
	  ln -sf ../../$$(dirname $$la)/.libs/$$name $(@D)/$$name || exit; \
	done && touch $@
CLEANFILES += plugins/bundled/.stamp plugins/bundled/*.so
