"""Switches for the optimisations. Turning one off changes results only by rounding."""

from typing import NamedTuple


class Options(NamedTuple):
    simplify: bool = True
    in_place: bool = True
    library_products: bool = True
    fuse: bool = True
    contract: bool = True
    vectorise: bool = True
    threads: bool = True
    # "cpu" or "cuda".
    device: str = "cpu"
    # The size of a vector register, if not the host's.
    vector_bytes: int | None = None
