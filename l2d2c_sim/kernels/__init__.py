"""The paper's learner in compiled kernels, for a CPU and for a GPU."""
