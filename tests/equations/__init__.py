"""The papers' equations in dense float64 PyTorch. Nothing here imports graphcf.

R is the users × items matrix of edge weights, and `s` holds the settings as attributes.
"""
