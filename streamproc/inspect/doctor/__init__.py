"""`doctor`: `examine` goes through a worker's start, and the other modules judge what it finds."""
