"""The figures that are measured from a run's records."""
