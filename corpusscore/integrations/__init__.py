"""Other tools' plug-ins. Each needs the tool it serves."""
