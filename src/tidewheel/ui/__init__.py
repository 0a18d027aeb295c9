"""The web console, and the loopback server that gives it and the REST API to one user."""
