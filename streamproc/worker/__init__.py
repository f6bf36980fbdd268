"""The Faust app that runs the tasks on Kafka."""
