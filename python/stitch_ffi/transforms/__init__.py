"""Programs made from programs, for any framework.

`Function.program` gives the program of a single call. `specialise` fixes the dimensions of a
program, as `gradient` and `batch` need. Parameters stay parameters throughout.
"""

from ._batching import BatchMethod, batch, batching_rule
from ._gradient import gradient
from ._sizes import specialise

__all__ = ["BatchMethod", "batch", "batching_rule", "gradient", "specialise"]
