apiVersion: v2
name: streamproc
description: Hourly click and conversion rates for millions of ads, from Kafka, exactly once
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
