/* A plugin with the kind of symbol that g++ makes of an inline function's static variable. */
#include <stitch/plugin.h>

int shared_counter = 1;
__asm__(".type shared_counter, %gnu_unique_object");

STITCH_EXPORT_PLUGIN(STITCH_PLUGIN("unique", .data = &shared_counter));
