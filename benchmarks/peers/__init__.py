"""What a team would use instead of streamnb, each at the best settings that we found."""
