"""PPO's rollouts and targets, for any policy on any task."""
