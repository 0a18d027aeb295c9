"""Sizes past which Tidewheel refuses. docs/limits.md lists them for users."""

KB = 1024
MB = 1024 * KB

ID_LENGTH = 250
TASKS_PER_DAG = 20_000
TASKS_PER_EXPANSION = 20_000
RUNNING_TASKS_PER_RUN = 256
POOL_SLOTS = 1_000
DAG_FILE_BYTES = 10 * MB
BUNDLE_BYTES = 200 * MB
BUNDLE_FILES = 20_000
REQUIREMENTS_BYTES = 2048 * MB
CONF_BYTES = 8 * MB
XCOM_BYTES = 64 * MB
LOG_BYTES = 128 * MB
WEBHOOK_BYTES = 1 * MB
WEBHOOK_RATE = 10
"""Calls a second to all hooks together, unless the stack's option says otherwise. Twice as many may come at once."""
EVENTS_PER_RUN = 10_000
TRIGGER_DEPTH = 100
"""How many runs may cause one another in a row before we take it for a loop."""
