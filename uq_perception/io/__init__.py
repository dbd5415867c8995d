"""One reader per source, all giving `Sample`s."""
