"""Evidence in, posteriors out."""
