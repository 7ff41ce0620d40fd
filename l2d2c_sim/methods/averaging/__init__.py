"""The baselines of federated learning: FedAvg and gossip averaging, over masks or weights."""
