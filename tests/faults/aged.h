/* The plugin "aged", whose handlers have a history. They fill their results with 7s.
 *
 *   aged.all(x, y?) -> out, extra?  version 3, with an attribute of each type. Version 2 had the
 *                                   operands swapped and no `blob`; version 1 called `count` `n`
 *   aged.gone                       retired, and succeeded by version 1 of aged.all
 *   aged.stated(xs...) -> outs...   with no `infer` */
#ifndef TESTS_FAULTS_AGED_H
#define TESTS_FAULTS_AGED_H

#include <stitch/plugin.h>

extern const stitch_plugin aged_plugin;

#endif
