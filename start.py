"""Sets the course up in .venv, then opens it in JupyterLab. `python start.py test` runs the tests instead."""

import os
import sys

# Nothing in this file may need a recent Python: an old one has to get as far as this message.
if not (3, 11) <= sys.version_info[:2] <= (3, 14):
    sys.exit(
        "Differentiable Kernels needs Python 3.11, 3.12 or 3.13 (3.14 works too, without Taichi). "
        "This is Python " + sys.version.split()[0] + ". Run it with another, as in `python3.12 start.py`."
    )

if __name__ == "__main__":
    from pathlib import Path

    from course_tools.workspace.bootstrap import main

    sys.exit(main(Path(os.path.abspath(__file__)).parent, sys.argv[1:]))
