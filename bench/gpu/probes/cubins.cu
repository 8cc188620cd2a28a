// Built without PTX, so that a driver cannot fall back on compiling it.
extern "C" __global__ void store(int *out, int value) {
  *out = value;
}
