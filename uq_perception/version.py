"""The release's number, which package.xml repeats."""

VERSION = "0.3.0"
