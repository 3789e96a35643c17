"""The Fisher, Hessian-vector products and influence. All take the loss to be cross-entropy."""
