"""`python .ci/install.py EXTRA...` sets up .venv as start.py does, with these extras."""

import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(CHECKOUT))

if __name__ == "__main__":
    from course_tools.workspace.bootstrap import Environment

    Environment(CHECKOUT).ensure(set(sys.argv[1:]))
