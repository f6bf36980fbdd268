"""A pytest plugin that gives tests a real Kafka, and streamproc's view of what they sent to it."""
