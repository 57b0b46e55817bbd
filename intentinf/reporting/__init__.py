"""Figures, the HTML pages and W&B."""
