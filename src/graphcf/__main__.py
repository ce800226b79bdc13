"""`python -m graphcf`, the same as the `graphcf` command."""

from graphcf.cli.main import main

if __name__ == "__main__":
    main(prog_name="graphcf")
