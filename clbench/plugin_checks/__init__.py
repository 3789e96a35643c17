"""`clbench check` and `clbench new`."""
