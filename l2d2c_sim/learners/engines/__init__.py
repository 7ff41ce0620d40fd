"""The engines that carry out mask-PPO's update."""
