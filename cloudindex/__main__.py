import sys

from cloudindex.cli import main

sys.exit(main())
