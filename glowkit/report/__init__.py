"""The page that shows a dataset, and the files for sharing it. The base install is enough."""
