"""Kafka clients: connecting, topics, reading and writing."""
