"""Many runs compared: grids, workers, resuming and statistics."""
