"""Handlers and programs as PyTorch operators.

rms_norm = stitch_ffi.torch.function("nn.rms_norm")
y = rms_norm(x, w, eps=1e-5)
"""

from ._operator import Operator, function

__all__ = ["Operator", "function"]
