"""The same as `seqdraw-evaluate`. See `--help`."""

from seqdraw.cli.evaluate import main

if __name__ == "__main__":
    main()
