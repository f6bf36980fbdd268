"""Values in Confluent's Schema Registry framing: Avro, Protobuf and JSON."""
