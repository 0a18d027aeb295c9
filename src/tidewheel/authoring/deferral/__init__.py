"""Deferral: a task hands its wait to a trigger, which is polled by one short job after another."""
