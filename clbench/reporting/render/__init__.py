"""Those results as tables, figures and pages."""
