"""How streamnb uses numba: its decorators, and the few things that numba cannot do by itself."""
