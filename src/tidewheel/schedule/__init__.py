"""When runs are due. Pure: the caller supplies the time."""
