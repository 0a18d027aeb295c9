"""The engine's ports on AWS. Importing this package loads no AWS library: each is imported by the first call."""
