"""The resources about transfers."""
