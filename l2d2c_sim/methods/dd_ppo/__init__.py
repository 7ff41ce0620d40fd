"""DD-PPO (Wijmans et al., 2020): workers step on the mean of their gradients, at every minibatch."""
