#include "nn.h"

STITCH_EXPORT_PLUGIN(STITCH_PLUGIN(
    "nn", .abi_required = 2, .version = PACKAGE_VERSION, .doc = "The layers of a transformer.",
    .handlers = STITCH_HANDLERS(&nn_attention, &nn_embedding, &nn_linear, &nn_linear_grad,
                                &nn_rms_norm, &nn_rms_norm_grad, &nn_rope, &nn_softmax,
                                &nn_softmax_grad),
    .open_device = isa_open_device));
