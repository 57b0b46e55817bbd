"""From sequences to a trained model."""
