"""The CPU backend: serial Numba kernels, run on a pool of threads."""
