"""The embedded runtime: the same engine on SQLite, a folder and threads."""
