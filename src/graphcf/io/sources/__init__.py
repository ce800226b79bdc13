"""Opening files, frames and databases as tables."""
