"""One file for each training method; the file names its recipe class as `RECIPE`."""
