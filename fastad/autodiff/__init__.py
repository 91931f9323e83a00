"""Transforms from IR to IR. Each emits its result into the block under construction."""

from fastad.autodiff.batching import batch
from fastad.autodiff.forward import jvp
from fastad.autodiff.linearization import linearize
from fastad.autodiff.transposition import transpose

__all__ = ["batch", "jvp", "linearize", "transpose"]
