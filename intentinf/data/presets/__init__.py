"""A data set or a simulator each, to its sequences."""
