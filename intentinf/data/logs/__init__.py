"""What the cells of a raw log mean."""
