"""When a bucket is whole, and its totals then. Time is always an argument here, never read from a clock."""
