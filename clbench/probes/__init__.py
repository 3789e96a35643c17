"""The built-in probes: things measured at every stage, and never trained on."""
