"""Where snapshot files live: a folder, or a prefix in an S3 bucket."""
