"""One reader for each data set layout, all giving samples."""
