"""Classify or embed new images with a finished run."""

from seqdraw.cli.predict import main

if __name__ == "__main__":
    main()
