"""Everything that runs in the user's process: the classes of a DAG file, and the execution of one job."""
