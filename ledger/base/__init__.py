"""What both apps stand on. Nothing here knows of a model."""
