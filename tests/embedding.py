"""A real embedding model, which the tests download from the Hugging Face hub, and a few texts for it."""

MODEL = "Xenova/all-MiniLM-L6-v2"
EMBEDDED = {"text": {"kind": "text", "embed": MODEL}}

EXAMPLES = {
    "delivery": ["Where is my parcel?", "The courier never came", "Shipment is late again"],
    "billing": ["I was charged twice", "Wrong amount on the invoice", "Please refund this payment"],
    "login": ["I forgot my password", "Cannot sign in", "My account is locked"],
}
TAUGHT = [{"text": text, "label": label} for label, texts in EXAMPLES.items() for text in texts]
# They share no telling word with the examples.
REWORDED = [
    {"text": "package still hasn't arrived", "label": "delivery"},
    {"text": "you took too much money", "label": "billing"},
    {"text": "reset login credentials", "label": "login"},
]
