import sys

from agent_magics.cli import main

sys.exit(main())
