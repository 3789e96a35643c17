"""Token ids in, the model's continuations out."""
