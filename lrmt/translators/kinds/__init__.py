"""One file for each kind of translator; the file names its spec class as `SPEC`."""
