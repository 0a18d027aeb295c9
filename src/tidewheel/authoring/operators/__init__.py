"""The operators that need no provider."""
