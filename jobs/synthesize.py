#!/usr/bin/env python
"""Make synthetic pairs: ray job submit -- jobs/synthesize.py CORPUS --replicas N [options]"""

import sys

from lrmt.cli import main

main(["corpus", "synthesize", *sys.argv[1:]])
