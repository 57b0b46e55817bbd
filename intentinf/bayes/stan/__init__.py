"""The share by Stan."""
