/* The top of a program file. */
#ifndef STITCH_FORMAT_SCHEMA_H
#define STITCH_FORMAT_SCHEMA_H

#include "json/document.h"

extern const stitch__schema stitch__program_schema;

#endif
