"""Looking into a set-up or an app from outside, without changing it."""
