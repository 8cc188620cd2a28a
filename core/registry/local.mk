libcore_la_SOURCES += \
  core/registry/declared.c core/registry/declared.h \
  core/registry/descriptor.c core/registry/descriptor.h \
  core/registry/guard.c core/registry/guard.h \
  core/registry/plugin.c core/registry/plugin.h \
  core/registry/registry.c core/registry/registry.h \
  core/registry/search.c core/registry/search.h \
  core/registry/source.c core/registry/source.h

# Rewritten only when the directory changes, so that a new prefix recompiles one file.
core/registry/search.lo: core/registry/plugindir.h
core/registry/plugindir.h: Makefile
	$(AM_V_at)$(MKDIR_P) $(@D) && echo '#define STITCH__PLUGINDIR "$(plugindir)"' >$@.new && \
	  if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi
CLEANFILES += core/registry/plugindir.h
