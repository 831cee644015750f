import sys

from agent_magics.commands.cli import main

sys.exit(main())
