"""streamproc against Kafka Streams and Flink on the same topics. See benchmarks/README.md."""
