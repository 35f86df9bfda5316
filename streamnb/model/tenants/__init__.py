"""A model for each tenant. `tenants.py` is the way in."""
