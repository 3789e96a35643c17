"""A model and named sets of items in, graded outputs out."""
