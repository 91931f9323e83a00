"""Running kernels on the CPU: scheduling, vector code, and the call through Numba."""
