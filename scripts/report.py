"""The same as `seqdraw-report`. See `--help`."""

from seqdraw.cli.report import main

if __name__ == "__main__":
    main()
