"""All that streamnb asks of kafka-python beyond its public API, which costs ten times as much for each record.

The client still does connections, groups, retries, sequence numbers and transactions. This package hands it whole
batches, takes whole fetches from it, and gives a deadline to the calls that have none.
"""
