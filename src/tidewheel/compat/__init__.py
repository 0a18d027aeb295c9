"""The `airflow.*` names, and loading a folder of DAG files as Airflow would."""
