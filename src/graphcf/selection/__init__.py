"""`compare`: models beside the baselines, with statistics and a report."""
