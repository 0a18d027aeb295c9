"""The Lambda handlers. Each turns AWS's events into calls on the engine, and holds no rule of its own."""
