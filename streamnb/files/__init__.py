"""JSON Lines, CSV and TSV files as batches of records, for `streamnb replay` and `streamnb init`."""
