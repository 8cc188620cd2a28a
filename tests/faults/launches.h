/* The program that the sweeps launch, and its known results. */
#ifndef TESTS_FAULTS_LAUNCHES_H
#define TESTS_FAULTS_LAUNCHES_H

#include "tests/faults/faults.h"

enum { X, STATE, Y, COPY, PORTS };

/* The tensors and the parameter of one launch. */
typedef struct round_data {
  DLTensor *tensors[PORTS];
  uint32_t k;
} round_data;

/* Opens the registry and the device, and makes programs[0]. The argument is one of MIX_WAYS. */
void set_the_stage(trial *t);
round_data new_round(trial *t, int64_t size, uint32_t k);
void bind_round(stitch_executable *exe, const round_data *data);
/* After exactly one launch. False if the device has failed for good. */
bool check_round(trial *t, const round_data *data);

#endif
