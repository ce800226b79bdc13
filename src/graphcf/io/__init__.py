"""Reading logs and catalogues, writing rows, and the public datasets."""
