"""What one input partition adds up to: sums by ad and bucket, its clock, and its share of bad records."""
