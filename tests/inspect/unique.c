/* A plugin with the kind of symbol that g++ makes of an inline function's static variable. */
#include <stitch/plugin.h>

extern int shared_counter;
__asm__(".pushsection .data\n"
        ".type shared_counter, %gnu_unique_object\n"
        ".size shared_counter, 4\n"
        ".balign 4\n"
        "shared_counter: .long 1\n"
        ".popsection");

STITCH_EXPORT_PLUGIN(STITCH_PLUGIN("unique", .data = &shared_counter));
