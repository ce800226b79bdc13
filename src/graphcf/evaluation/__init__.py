"""Full-ranking evaluation on held-out interactions."""
