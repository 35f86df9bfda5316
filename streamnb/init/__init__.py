"""Works out settings from sample events, for `streamnb init` and the demo."""
