"""The learners of the paper's Fig. 3, which train the network's weights instead of masks."""
