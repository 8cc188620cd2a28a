// The one code image of the plugin.
#include "attention.cuh"
#include "products.cuh"
#include "rows.cuh"
