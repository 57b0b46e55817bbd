"""Logs and simulators in, `Sequences` out."""
