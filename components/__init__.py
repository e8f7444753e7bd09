"""Figures and widgets: plain functions of results. They run no query themselves."""
