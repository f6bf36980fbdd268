"""Traffic whose true rates are known."""
