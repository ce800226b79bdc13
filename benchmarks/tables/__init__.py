"""The docs' tables and plots, made from the files in benchmarks/results."""
