"""The triton engine: mask-PPO's update for a batch of jobs, in a few GPU kernels a minibatch."""
