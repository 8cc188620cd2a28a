/* A plugin whose kernel stores 1111, in text that a test can change in a copy of the file. */
#include <stitch/plugin.h>

static const char image[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
                            ".visible .entry stamp(.param .u64 out) {\n"
                            ".reg .b32 %r<1>; .reg .b64 %rd<1>;\n"
                            "ld.param.u64 %rd0, [out]; cvta.to.global.u64 %rd0, %rd0;\n"
                            "mov.u32 %r0, 1111; st.global.u32 [%rd0], %r0; ret;\n}\n";

static stitch_status record(const stitch_call *call, stitch_recorder *recorder,
                            stitch_error *error) {
  (void)error;
  return recorder->kernel(recorder, STITCH_KERNEL(image, "stamp", .grid = {1}, .block = {1},
                                                  .args = &call->operands[0]->data,
                                                  .args_bytes = sizeof(void *)));
}

STITCH_EXPORT_PLUGIN(STITCH_PLUGIN(
    "stamp", .handlers = STITCH_HANDLERS(STITCH_HANDLER(
                 "stamp.store", "Stores a constant.",
                 .operands = STITCH_OPERANDS(STITCH_OPERAND("x", .flags = STITCH_MUTATED)),
                 .cuda = STITCH_IMPL(.record = record)))));
