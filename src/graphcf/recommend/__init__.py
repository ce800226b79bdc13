"""From a request to a list in the caller's own ids, and the model file."""
