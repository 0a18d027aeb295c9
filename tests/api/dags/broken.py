"""A DAG file for airflow that does not load."""

raise ImportError("No module named 'snowflake'")
