/* y = x + 1, with the same checks as a Stitch plugin and, with WITH_TVM_FFI, as tvm-ffi's. */
#include <stitch/plugin.h>

static void add_one(const DLTensor *x, const DLTensor *y) {
  for (int64_t i = 0; i < x->shape[0]; i++)
    ((float *)y->data)[i] = ((const float *)x->data)[i] + 1;
}

static stitch_status infer(const stitch_call *call, stitch_type *out_results, stitch_error *error) {
  (void)error;
  out_results[0] = stitch_type_of(call->operands[0]);
  return STITCH_OK;
}

static stitch_status execute(const stitch_call *call, stitch_error *error) {
  (void)error;
  add_one(call->operands[0], call->results[0]);
  return STITCH_OK;
}

STITCH_EXPORT_PLUGIN(STITCH_PLUGIN(
    "small", .handlers = STITCH_HANDLERS(STITCH_HANDLER(
                 "small.add_one", "x + 1",
                 .operands = STITCH_OPERANDS(STITCH_OPERAND("x", STITCH_F32, STITCH_RANK(1))),
                 .results = STITCH_OPERANDS(STITCH_OPERAND("y")), .infer = infer,
                 .cpu = STITCH_IMPL(.execute = execute)))));

#ifdef WITH_TVM_FFI
#include <tvm/ffi/c_api.h>

static const DLTensor *vector_of(const TVMFFIAny *arg) {
  const DLTensor *tensor = NULL;
  if (arg->type_index == kTVMFFIDLTensorPtr) tensor = arg->v_ptr;
  if (arg->type_index == kTVMFFITensor) tensor = (const DLTensor *)(arg->v_obj + 1);
  return tensor && tensor->ndim == 1 && stitch_dtype_from_dlpack(tensor->dtype) == STITCH_F32
             ? tensor
             : NULL;
}

int __tvm_ffi_add_one(void *handle, const TVMFFIAny *args, int32_t count, TVMFFIAny *result) {
  const DLTensor *x = count == 2 ? vector_of(&args[0]) : NULL, *y = x ? vector_of(&args[1]) : NULL;
  if (!y || x->shape[0] != y->shape[0]) {
    TVMFFIErrorSetRaisedFromCStr("ValueError", "expected two f32 vectors of one length");
    return -1;
  }
  add_one(x, y);
  return 0;
}
#endif
