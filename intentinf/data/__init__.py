"""Logs and simulators in, one corpus type out."""
