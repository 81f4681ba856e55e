"""Train a run, a sweep or a paper's table. `python train.py --help` lists the options."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # A copy of the checkout runs its own code, whichever one is installed.
    sys.path.insert(0, str(Path(__file__).resolve().parent / "src"))
    from seqdraw.cli.train import main

    main()
