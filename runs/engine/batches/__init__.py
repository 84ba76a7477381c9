"""`run.shards`, with what a batch reads and what it writes."""
