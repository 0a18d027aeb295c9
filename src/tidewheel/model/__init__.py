"""The plain values that the engine, the runner and the authoring classes exchange."""
