"""How kernels are compiled, and the number types that they are written in."""
