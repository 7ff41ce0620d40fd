"""The torch engine: mask-PPO as autograd states it, for several agents at once, on any device."""
