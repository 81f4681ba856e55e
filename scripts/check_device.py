"""Check this device against the CPU, and time each table on it."""

from seqdraw.devicecheck.command import main

if __name__ == "__main__":
    main()
