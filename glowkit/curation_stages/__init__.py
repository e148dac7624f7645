"""The five stages: what each one measures, and how it judges. They know nothing of Ray."""
