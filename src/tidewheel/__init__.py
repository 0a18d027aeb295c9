"""Runs Airflow DAG files on AWS Lambda, and on a laptop."""
