"""streamnb.toml and its overrides from the environment: one module for each group of sections."""
