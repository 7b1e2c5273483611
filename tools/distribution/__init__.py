"""Builds the Debian packages, the RPMs and the wheel."""
