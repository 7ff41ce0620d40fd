"""The general learner: any network, mask and optimiser, in PyTorch."""
