"""Rate estimators over arrays of ads. No ids, no I/O, no clock."""
