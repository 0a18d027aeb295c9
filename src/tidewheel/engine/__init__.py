"""Decides what happens next in every run, and commits it through the ports."""
