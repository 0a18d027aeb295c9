"""The migration report: what each DAG file needs, and what in it cannot work on Lambda."""
