"""From fetched bytes to observations: which ad, when, and how many."""
