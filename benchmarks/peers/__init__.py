"""What a team would use instead of streamnb, each tuned as its own experts would."""
