"""`auto`: the best blend of models that fits a budget."""
