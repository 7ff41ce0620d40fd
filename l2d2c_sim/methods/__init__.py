"""The built-in methods, a folder each. They import nothing of this package but `l2d2c_sim.seam`."""
