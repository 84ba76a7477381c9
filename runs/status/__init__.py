"""Where a run, a batch or a queue stands, and what needs a person. Nothing here writes."""
