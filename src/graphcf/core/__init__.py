"""What every other package needs: errors, safe files, the tensor file, compiling and processes."""
