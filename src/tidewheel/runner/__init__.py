"""Executes user code in forked processes. `forks.ForkRunner` is the way in."""
