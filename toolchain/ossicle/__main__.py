"""Lets `python -m ossicle` stand for `ossicle`."""

import sys

from ossicle.cli.main import main

sys.exit(main())
