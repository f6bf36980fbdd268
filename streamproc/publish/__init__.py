"""The output rows, and their form in Kafka."""
