"""What people read: terminal, notebook, plots and the report."""
