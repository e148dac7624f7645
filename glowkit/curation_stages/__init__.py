"""The Stage protocol and the five standard stages. They know nothing of Ray."""
