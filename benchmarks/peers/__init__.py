"""What a team would use instead of streamnb, set for speed where it is timed and for quality where it is scored."""

TIMED_PEERS = """\
Wherever they are timed, the streaming peers do less work than streamnb. They read single words, with no pairs or stems,
and each number once. Vowpal Wabbit is logistic regression, and the others are plain Naive Bayes."""
