// Built without PTX, so that a driver cannot fall back on compiling it.
#include "bench/gpu/probes/kernels.cu" // NOLINT(bugprone-suspicious-include)
