"""The most that one event or model may hold. A text is cut short; past any other limit an event is refused whole."""

MAX_CLASSES = 4096
MAX_LABEL_LENGTH = 256
MAX_FEATURES_PER_EVENT = 1 << 17  # about 43,000 words, since a word gives three
MAX_CHARACTERS_PER_EVENT = 1 << 21
MAX_MAGNITUDE = 1e100  # squares of numbers, summed and weighted, must stay finite
MAX_VECTOR_LENGTH = 4096
MAX_VECTOR_MAGNITUDE = 1e15  # vectors are kept as 32-bit floats
MAX_TREES = 256  # in one fit
MAX_FIELDS = 256
MAX_MEMORY = 1 << 40
MAX_TAGS = 64  # of one event, or one answer
MAX_TAG_SETS = 1 << 18  # distinct ones, in one model
MAX_TENANTS = 100_000
MAX_TENANT_LENGTH = 256
