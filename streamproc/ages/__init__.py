"""Standard age bands from overlapping targeting ranges. Start at `standardize.standardize`."""
