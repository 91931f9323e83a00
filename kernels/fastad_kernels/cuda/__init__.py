"""Runs kernels on an NVIDIA GPU."""
