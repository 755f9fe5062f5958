"""CPU kernels in numba, for the work between the matrix products. They take and give float32."""
