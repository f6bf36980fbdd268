"""A worker's HTTP side: probes, metrics, current estimates and the status page. Nothing here writes."""
