"""Encoders map parameters to user and item vectors, and gradients back."""
