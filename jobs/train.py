#!/usr/bin/env python
"""Train a translator: ray job submit -- jobs/train.py RECIPE --train CORPUS --source L --target L"""

import sys

from lrmt.cli import main

main(["train", *sys.argv[1:]])
