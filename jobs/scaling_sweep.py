#!/usr/bin/env python
"""ray job submit -- jobs/scaling_sweep.py [RECIPE] [KEY=VALUE ...] [options], as for `lrmt sweep`."""

import sys

from lrmt.cli import main

arguments = sys.argv[1:]
has_recipe = arguments and not arguments[0].startswith("-") and "=" not in arguments[0]
main(["sweep", *([] if has_recipe else ["quickstart"]), *arguments])
