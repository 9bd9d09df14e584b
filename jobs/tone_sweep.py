#!/usr/bin/env python
"""ray job submit -- jobs/tone_sweep.py [KEY=VALUE ...] [options], as for `lrmt sweep tone`."""

import sys

from lrmt.cli import main

main(["sweep", "tone", *sys.argv[1:]])
