"""The `airflow.*` names, and loading a folder of DAG files as Airflow would."""

import os

DEFAULT_PROVIDERS = os.path.join(os.path.dirname(__file__), "site-packages")
"""The real wheels that come with Tidewheel, put here as the package is built. Only DAG code has them on its path."""
