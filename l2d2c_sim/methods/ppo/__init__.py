"""PPO (Schulman et al., 2017) on one network, alone."""
