#!/usr/bin/env python
"""Find the best translator: ray job submit -- jobs/auto.py CORPUS --source L --target L --out DIR"""

import sys

from lrmt.cli import main

main(["auto", *sys.argv[1:]])
