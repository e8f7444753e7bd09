"""Pollers of the services that run pipelines."""
