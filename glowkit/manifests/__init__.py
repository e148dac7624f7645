"""The dataset on disk: its schemas, its encodings, and its reader."""
