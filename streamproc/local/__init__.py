"""Kafka and the demo on this machine, with no Java or Docker installed."""
