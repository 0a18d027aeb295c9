"""Sensors: tasks that wait for a condition, holding no worker between pokes."""
