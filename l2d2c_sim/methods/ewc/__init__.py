"""PPO with online elastic weight consolidation, EWC (Schwarz et al., 2018), alone."""
