"""L2D2-C (Nath et al., 2023): agents ask their peers for a better mask, and fetch the best."""
