"""Modules of scripts/release: building binaries, packaging them, and smoke testing the packages."""
