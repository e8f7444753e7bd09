"""Sites, the endpoints that belong to them, and their declared downtimes."""
