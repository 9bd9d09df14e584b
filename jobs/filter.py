#!/usr/bin/env python
"""Clean a corpus: ray job submit -- jobs/filter.py CORPUS --language L --out FILE [RULE=VALUE ...]"""

import sys

from lrmt.cli import main

main(["corpus", "filter", "--ray", *sys.argv[1:]])
