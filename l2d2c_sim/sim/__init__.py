"""The SimPy driver."""
