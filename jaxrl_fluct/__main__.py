"""`python -m jaxrl_fluct` is the `jaxrl-fluct` command."""

import sys

from .cli import main

sys.exit(main())
