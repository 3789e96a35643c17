"""The package's version, and that of how it trains."""

__version__ = "0.1.0"
