"""Measurements of graphcf. Run each from the repository root: python -m benchmarks.FOLDER.NAME"""
