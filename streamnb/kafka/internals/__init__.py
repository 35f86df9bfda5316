"""All use of kafka-python's private API. Its public API costs ten times as much for each record.

The client still does connections, groups, retries, sequence numbers and transactions. This package hands it whole
batches, takes whole fetches from it, and gives a deadline to the calls that have none.
"""
