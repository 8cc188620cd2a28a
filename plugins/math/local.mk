# What the bundled plugins share. A fatbin that includes any of it names this list as a prerequisite.
PLUGIN_COMMON = plugins/common/each_isa.h plugins/common/half.h plugins/common/isa.h \
  plugins/common/kernels.h plugins/common/portable.h plugins/common/reduce.cuh \
  plugins/common/shape.h plugins/common/vec.h
EXTRA_DIST += $(PLUGIN_COMMON)
