"""Airflow 3's REST API, as a WSGI application over the service."""
