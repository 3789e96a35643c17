"""The built-in scorers: an output and its gold in, a score out."""
