import sys

from dunnage.cli import main

sys.exit(main())
