"""The fused engine: PPO on mask scores in compiled vector code, without torch."""
