"""Items that no model could learn from the log, ranked by what the catalogue says of them."""
