#!/usr/bin/env python
"""Add COMET to a finished run: ray job submit -- jobs/score.py RUN [--comet-model MODEL]"""

import sys

from lrmt.cli import main

main(["report", "--comet", *sys.argv[1:]])
